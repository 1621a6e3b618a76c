package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/internal/cli/doctor"
)

type doctorJSON struct {
	OK     bool        `json:"ok"`
	Checks []checkJSON `json:"checks"`
}

type checkJSON struct {
	Name   string        `json:"name"`
	Result doctor.Result `json:"result"`
	Detail string        `json:"detail"`
	Fix    string        `json:"fix"`
}

func (a *app) doctor() *cobra.Command {
	var cfg doctor.Config
	cmd := a.command(&cobra.Command{
		Use:   "doctor STORE",
		Short: "Check that a job could use a store and a spool",
		Long: `Check credentials, permissions, conditional writes, the catalog, free space and
rough throughput, and say how to fix each failure. Run it on a training node, as
the job's user. The exit code is 1 if any check fails.

It is safe beside a running job. It writes only under a name of its own,
doctor-*, and removes that again, also after Ctrl-C.`,
		Example: `  cairn doctor az://ckpt/llama --spool /mnt/nvme/spool
  cairn doctor az://ckpt/llama --size 2GB`,
	}, func(ctx context.Context, args []string) (err error) {
		cfg.Store, err = a.openStore(ctx, args[0])
		if err != nil {
			return err
		}
		cfg.Shared, cfg.Progress = a.shared, a.progress("checking")
		var failed []string
		doc := doctorJSON{Checks: convertAll(doctor.Run(ctx, cfg), func(c doctor.Check) checkJSON {
			if c.Result == doctor.Failed {
				failed = append(failed, c.Name)
			}
			return checkJSON{c.Name, c.Result, redact(c.Detail), c.Fix}
		})}
		err = ctx.Err()
		if failed != nil {
			err = errors.New("failed checks: " + strings.Join(failed, ", "))
		}
		doc.OK = err == nil
		return errors.Join(err, report(a, doc, doc.print))
	})
	addSpoolFlag(cmd, &cfg.Spool, "check this spool directory too")
	cmd.Flags().Var(sizeFlag(&cfg.Size), "size", "bytes to move in each throughput check (default 32MiB)")
	return cmd
}

func (doc doctorJSON) print(p *page) {
	t := newTable("CHECK", "RESULT", "DETAIL")
	for _, c := range doc.Checks {
		t.add(c.Name, string(c.Result), strings.ReplaceAll(c.Detail, "\n", "; "))
		if c.Fix != "" {
			t.add("", "", "Fix: "+c.Fix)
		}
	}
	p.table(t)
}
