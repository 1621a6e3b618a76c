package safetensors

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A directory may have the same weights several times, as in another type. Hugging Face calls the
// other sets variants, and has put the variant's name in each of these places:
//
//	model.fp16.safetensors
//	model.fp16-00001-of-00002.safetensors    model.safetensors.index.fp16.json
//	model-00001-of-00002.fp16.safetensors    model.safetensors.fp16.index.json
var (
	indexPattern = regexp.MustCompile(`\.safetensors\.(?:index\.(?:(.+)\.)?|(.+)\.index\.)(?i:json)$`)
	partNumber   = regexp.MustCompile(`-\d+-of-0*(\d+)`)
)

// listing is the files at the top of a directory that may be one set.
type listing struct{ indexes, names []string }

// variants has a directory's listings by the variant that their names suggest. The default's is "".
type variants map[string]listing

func (v variants) add(name string) {
	if match := indexPattern.FindStringSubmatch(name); match != nil {
		variant := match[1] + match[2]
		v[variant] = listing{append(v[variant].indexes, name), v[variant].names}
	} else if hasExtension(name) {
		_, variant := splitVariant(name)
		v[variant] = listing{v[variant].indexes, append(v[variant].names, name)}
	}
}

// splitVariant gives "model" and "fp16" for model.fp16.safetensors, and for its numbered parts.
func splitVariant(name string) (stem, variant string) {
	stem = partNumber.ReplaceAllString(name[:len(name)-len(extension)], "")
	if dot := strings.LastIndexByte(stem, '.'); dot >= 0 {
		return stem[:dot], stem[dot+1:]
	}
	return stem, ""
}

// others returns the names of all but the default, in order.
func (v variants) others() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v)), func(name string) bool { return name == "" })
}

// all returns one listing of every file.
func (v variants) all() (all listing) {
	for _, l := range v {
		all = listing{append(all.indexes, l.indexes...), append(all.names, l.names...)}
	}
	slices.Sort(all.indexes)
	slices.Sort(all.names)
	return all
}
