package format

import "github.com/cairnckpt/cairn/shard"

// SideFileAttr is the attribute of a value that holds one of a model's side files, such as its
// config.json. It gives the file's path within the model's directory.
const SideFileAttr = "cairn.file"

// IsSideFile reports whether a value holds a side file. Those are no part of a trainer's state,
// so a restore that leaves them out has lost nothing.
func IsSideFile(e *shard.Entry) bool {
	_, marked := e.Attrs[SideFileAttr]
	return marked && e.Kind != shard.KindTensor
}
