package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/internal/cli/doctor"
)

type doctorJSON struct {
	OK     bool         `json:"ok"`
	Checks []checkJSON  `json:"checks"`
	Cairn  *versionJSON `json:"cairn,omitempty"` // for whoever is sent a full report
}

type checkJSON struct {
	Name   string        `json:"name"`
	Result doctor.Result `json:"result"`
	Detail string        `json:"detail"`
	Fix    string        `json:"fix"`
}

func (a *app) doctor() *cobra.Command {
	var cfg doctor.Config
	var full bool
	cmd := a.command(&cobra.Command{
		Use:   "doctor STORE",
		Short: "Check that a job could use a store and a spool",
		Long: `Check credentials, permissions, conditional writes, the catalog, free space and
rough throughput, and say how to fix each failure. Run it on a training node, as
the job's user. It warns of a SAS that expires soon, and of account settings
that multiply the bill. The exit code is 1 if any check fails.

With --full it also runs all the checks that Cairn's own tests make of a store,
then starts a job, kills it, and restores, copies and prunes what that saved.
The report holds no secret, so it can be passed on.

It is safe beside a running job. It writes only under a name of its own,
doctor-*, and removes that again, also after Ctrl-C.`,
		Example: `  cairn doctor az://ckpt/llama --spool /mnt/nvme/spool
  cairn doctor az://ckpt/llama --size 2GB
  cairn doctor az://ckpt/trial --create --full`,
	}, func(ctx context.Context, args []string) error {
		at, err := a.openPlace(ctx, args[0])
		if err != nil {
			return err
		}
		cfg.Store, cfg.Shared, cfg.Progress = at.store, a.shared, a.progress("checking")
		if full {
			cfg.Trainer = func() (*exec.Cmd, error) { return a.trainerCommand(args[0]) }
		}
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
		if full {
			doc.Cairn = new(currentVersion())
		}
		return errors.Join(err, report(a, doc, doc.print))
	})
	addSpoolFlag(cmd, &cfg.Spool, "check this spool directory too")
	cmd.Flags().Var(sizeFlag(&cfg.Size), "size", "bytes to move in each throughput check, and to save with --full (default 32MiB)")
	cmd.Flags().BoolVar(&cfg.Create, "create", false, "first create the container, the bucket or the directory, if it is missing")
	cmd.Flags().BoolVar(&full, "full", false, "also check the whole contract of a store, and a save, kill, restore, copy and prune")
	return cmd
}

// The job that `doctor --full` kills is this program again. It gets the store's location in a
// variable, since other users can see the arguments of a process, and a URL may hold a SAS.
const (
	trainerName  = "doctor-trainer"
	trainerStore = "CAIRN_DOCTOR_STORE"
)

func (a *app) trainerCommand(location string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, trainerName, fmt.Sprint("--shared=", a.shared), fmt.Sprint("--hot=", a.stores.Azure.Hot))
	cmd.Env = append(cmd.Environ(), trainerStore+"="+location)
	return cmd, nil
}

func (a *app) doctorTrainer() *cobra.Command {
	return a.command(&cobra.Command{Use: trainerName, Hidden: true}, func(ctx context.Context, _ []string) error {
		at, err := a.openPlace(ctx, os.Getenv(trainerStore))
		if err != nil {
			return err
		}
		return doctor.Train(ctx, at.store, os.Stdin, a.stdout)
	})
}

func (doc doctorJSON) print(p *page) {
	t := newTable("CHECK", "RESULT", "DETAIL")
	for _, c := range doc.Checks {
		t.add(c.Name, string(c.Result), strings.ReplaceAll(c.Detail, "\n", "; "))
		if c.Fix != "" {
			t.add("", "", "Fix: "+c.Fix)
		}
	}
	if doc.Cairn != nil {
		doc.Cairn.print(p)
	}
	p.table(t)
}
