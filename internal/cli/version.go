package cli

import (
	"context"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

type versionJSON struct {
	Version string `json:"version"`
	Go      string `json:"go"`
	OS      string `json:"os"`
	Arch    string `json:"arch"`
}

func (a *app) version() *cobra.Command {
	return a.command(&cobra.Command{
		Use:     "version",
		Short:   "Show the version",
		Example: "  cairn version --json",
	}, func(context.Context, []string) error {
		v := currentVersion()
		return report(a, v, v.print)
	})
}

func currentVersion() versionJSON {
	return versionJSON{buildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH}
}

func (v versionJSON) print(p *page) {
	p.line("cairn %s, built with %s for %s/%s", v.Version, v.Go, v.OS, v.Arch)
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
