package safetensors

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cairnckpt/cairn/shard"
)

// WriteDirectory is like [Write], but makes a directory that Hugging Face's loaders take: the
// weights, with "format": "pt" unless the metadata has a format, their index, and the side files.
// It makes the directory if that is missing, and leaves alone whatever else is in it.
//
// The weights are called model.safetensors, unless the side files are those of an adapter or of a
// diffusers model. With a DType, config.json is made to name that type, since loaders go by it.
//
// No side file is written outside the directory. A path that would lead there is an error, as is a
// symbolic link in the place of a folder. The side files appear first, and the index last.
func WriteDirectory(ctx context.Context, dir string, src shard.Source, side SideFiles, opts WriteOptions) (Written, error) {
	metadata := map[string]string{"format": "pt"}
	maps.Copy(metadata, opts.Metadata)
	dropDCPKeys(metadata)
	opts.Metadata = metadata
	disk := osDisk(opts.Shared)

	var written Written
	made, err := makeDirs(dir, side, disk.dirPerm)
	if err == nil {
		written, err = write(ctx, disk, filepath.Join(dir, side.weightsName(src.Entries())), src, side.withDType(opts.DType), opts)
	}
	if err != nil {
		for _, dir := range slices.Backward(made) {
			_ = os.Remove(dir) // Somebody else may have put a file in it.
		}
		return Written{Omitted: written.Omitted}, fmt.Errorf("write %s: %w", dir, err)
	}
	return written, nil
}

// makeDirs makes a directory and the folders of its side files, and returns those that were missing.
func makeDirs(dir string, side SideFiles, perm os.FileMode) (made []string, err error) {
	for name := range side {
		if err := checkSidePath(name); err != nil {
			return nil, err
		}
	}
	if _, err := os.Stat(dir); err != nil {
		if err := os.MkdirAll(dir, perm); err != nil {
			return nil, err
		}
		made = append(made, dir)
	}
	for _, name := range slices.Sorted(maps.Keys(side)) {
		for i, c := range name {
			if c != '/' {
				continue
			}
			folder := filepath.Join(dir, name[:i])
			if err := os.Mkdir(folder, perm); err == nil {
				made = append(made, folder)
			} else if info, statErr := os.Lstat(folder); statErr != nil || !info.IsDir() {
				return made, errors.Join(fmt.Errorf("%s must be a directory, and not a link to one", folder), statErr)
			}
		}
	}
	return made, nil
}

const configName = "config.json"

func (s SideFiles) weightsName(entries []shard.Entry) string {
	_, hasConfig := s[configName]
	_, hasAdapterConfig := s["adapter_config.json"]
	// A merged model often has its adapter's config still, but not PEFT's prefix on its tensors.
	hasPrefix := slices.ContainsFunc(entries, func(e shard.Entry) bool { return strings.Contains(e.Name, "base_model.") })
	if hasAdapterConfig && (!hasConfig || hasPrefix) {
		return "adapter_model" + extension
	}
	if bytes.Contains(s[configName], []byte(`"_diffusers_version"`)) {
		return "diffusion_pytorch_model" + extension
	}
	return "model" + extension
}

var configDType = regexp.MustCompile(`("(?:torch_)?dtype"\s*:\s*")b?float(?:16|32|64)"`)

// withDType returns a copy, never nil, whose config names the given type unless that is empty.
// Every other byte of the config stays as it is.
func (s SideFiles) withDType(to shard.DType) SideFiles {
	changed := SideFiles{}
	maps.Copy(changed, s)
	if config, ok := s[configName]; ok && torchName(to) != "" {
		changed[configName] = configDType.ReplaceAll(config, []byte("${1}"+torchName(to)+`"`))
	}
	return changed
}

// torchName returns PyTorch's name for a type that can be converted, or else "".
func torchName(t shard.DType) string {
	return map[shard.DType]string{shard.F16: "float16", shard.BF16: "bfloat16", shard.F32: "float32", shard.F64: "float64"}[t]
}
