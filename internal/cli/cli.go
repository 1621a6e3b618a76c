// Package cli is the cairn command. Each command is a thin layer over package
// checkpoint that turns flags into a call, and its result into text or JSON.
//
// Reports go to standard output. Progress, warnings and errors go to standard
// error. All text passes through [safe] on its way to either, which hides
// credentials and escapes control characters. Only cat writes raw bytes, and
// not to a terminal.
//
// Most commands have a file of their own name; pin, unpin, tag and untag share
// marks.go. The tests are mostly scripts, under testdata.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cairnckpt/cairn/tier/open"
)

// app is what the commands of one invocation share.
type app struct {
	stdout io.Writer
	stderr *console
	stores open.Options

	json, quiet, verbose, shared bool

	started bool // the command line was accepted, and the command has begun
}

// Main runs one command line, and returns its exit code. The first SIGINT, SIGTERM or
// SIGHUP stops the command cleanly, and a second one ends the process.
func Main(args []string, stdout, stderr io.Writer, opts open.Options) int {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // Catching it would undo nohup.
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	context.AfterFunc(ctx, stop)

	a := &app{stdout: stdout, stderr: newConsole(stderr), stores: opts}
	root := a.root()
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	cmd, err := root.ExecuteContextC(ctx)
	a.stderr.endProgress()
	switch {
	case err == nil:
		return exitOK
	case ctx.Err() != nil:
		a.stderr.say("interrupted")
		return exitInterrupted
	case !a.started:
		err = usageError{err}
	}
	a.stderr.say("%v", err)
	code := exitCode(err)
	if code == exitUsage {
		a.stderr.say("see `%s --help`", cmd.CommandPath())
	}
	return code
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "cairn",
		Short: "List, check, move and prune training checkpoints",
		Long: `Cairn lists, checks, moves and prunes training checkpoints.

A STORE holds one run. It is a directory, or a place in Azure Blob or in S3:

  /lustre/runs/llama
  https://ACCOUNT.blob.core.windows.net/CONTAINER/PREFIX
  az://CONTAINER/PREFIX
  s3://BUCKET/PREFIX

For Blob, the credential is a SAS in the URL (put it in quotes), the
AZURE_STORAGE_* variables, or else Entra ID, which covers managed identity and
az login. For S3 it is the AWS_* variables, a profile, or the machine's role.
AWS_ENDPOINT_URL names a server other than Amazon's, or for one store alone:

  's3://BUCKET/PREFIX?endpoint=https://HOST:9000&profile=NAME'

` + exitHelp,
		Example: `  cairn doctor az://ckpt/llama --spool /mnt/nvme/spool
  cairn ls az://ckpt/llama
  cairn export az://ckpt/llama model.safetensors --include 'model.*'`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", fmt.Sprintf(".FlagUsagesWrapped %d ", standardWidth)))
	root.SetOut(redactor{a.stdout})
	root.SetErr(redactor{a.stderr.w})

	flags := root.PersistentFlags()
	flags.BoolVar(&a.json, "json", false, "report in JSON")
	flags.BoolVarP(&a.quiet, "quiet", "q", false, "show no progress bar")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "log details as well as warnings")
	flags.BoolVar(&a.shared, "shared", false, "on a shared file system, leave new files' permissions to the umask, not private")
	flags.BoolVar(&a.stores.Azure.Hot, "hot", a.stores.Azure.Hot, "write blobs to the hot tier, whatever the account's default is")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Look", a.runs(), a.ls(), a.inspect(), a.cat(), a.diff(), a.du(), a.status(), a.verify(), a.doctor())
	group("Move", a.importFiles(), a.export(), a.copy(), a.prefetch(), a.rehydrate())
	group("Keep or remove", a.prune(), a.rm(), a.deleteRun(), a.spool(), a.pin(), a.unpin(), a.tag(), a.untag())
	group("Recover", a.drain(), a.discard(), a.rollback(), a.repair())
	root.AddCommand(a.version(), a.doctorTrainer())

	// Left alone, cobra answers an unknown topic or shell with help and success.
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
	return root
}

// command makes cmd call run, once it has checked the number of arguments: there
// must be one for each word of cmd.Use after the first, unless that is in brackets.
func (a *app) command(cmd *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	operands := strings.Fields(cmd.Use)[1:]
	required := operands[:len(operands)-strings.Count(cmd.Use, "[")]
	cmd.Args = func(_ *cobra.Command, args []string) error {
		usage := cmd.Parent().CommandPath() + " " + cmd.Use
		switch {
		case len(args) < len(required):
			return fmt.Errorf("missing %s; usage: %s", strings.Join(required[len(args):], " and "), usage)
		case len(args) > len(operands):
			return fmt.Errorf("too many arguments; usage: %s", usage)
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.started = true
		return run(cmd.Context(), args)
	}
	cmd.Flags().SortFlags = false
	return cmd
}
