package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
)

// isolate runs the benchmark again in namespaces of its own. There it may make links without
// being root, it cannot touch the machine's network, and all that it made ends with it.
func isolate(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	cmd, err := roleCommand(ctx, isolatedRole, "unshare", "--map-root-user", "--net", "--mount")
	if err != nil {
		return err
	}
	cmd.Args, cmd.Stdout, cmd.Stderr = append(cmd.Args, args...), stdout, stderr
	cmd.Env = append(cmd.Env, "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin") // A user's path may lack ip and tc.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }   // It has directories to remove.
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("in network namespaces: %w", err)
	}
	return nil
}

func runIsolated(ctx context.Context) error {
	s, err := parse(os.Args[1:], os.Stderr)
	if err != nil {
		return err
	}
	// The names of the namespaces go under /run.
	if err := runLines(ctx, "mount -t tmpfs tmpfs /run", "ip link set lo up"); err != nil {
		return err
	}
	return measure(ctx, s, os.Stdout, os.Stderr)
}

// runLines runs commands in which no argument has a space.
func runLines(ctx context.Context, lines ...string) error {
	for _, line := range lines {
		args := strings.Fields(line)
		if output, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", line, err, output)
		}
	}
	return nil
}

// A bridge joins a network namespace for each host, and one for the store. The empty
// bridge is loopback.
type bridge string

// storeHost is the store's place on a bridge, after the hosts.
const storeHost = hosts

func newBridge(ctx context.Context) (bridge, error) {
	b := bridge("br" + rand.Text()[:8])
	lines := []string{fmt.Sprintf("ip link add %s up type bridge", b)}
	for host := range hosts + 1 {
		name := b.namespace(host)
		lines = append(lines,
			"ip netns add "+name,
			fmt.Sprintf("ip link add %s up master %s type veth peer name eth0 netns %[1]s", name, b),
			fmt.Sprintf("ip -n %s addr add %s/24 dev eth0", name, b.addr(host)),
			fmt.Sprintf("ip -n %s link set eth0 up", name),
			fmt.Sprintf("ip -n %s link set lo up", name))
	}
	return b, runLines(ctx, lines...)
}

// namespace names a host's namespace, and the bridge's end of its link.
func (b bridge) namespace(host int) string {
	if b == "" {
		return ""
	}
	return fmt.Sprintf("%s-%d", b, host)
}

func (b bridge) addr(host int) string {
	if b == "" {
		return "127.0.0.1"
	}
	return fmt.Sprint("10.77.0.", host+1)
}

// command runs this program on a host.
func (b bridge) command(ctx context.Context, host int, role string) (*exec.Cmd, error) {
	var wrapper []string
	if b != "" {
		wrapper = []string{"ip", "netns", "exec", b.namespace(host)}
	}
	cmd, err := roleCommand(ctx, role, wrapper...)
	if err == nil {
		cmd.Env = append(cmd.Env, addrVariable+"="+b.addr(host))
	}
	return cmd, err
}

// shape caps a host's link at so many bytes a second each way. A tbf holds back only what
// leaves a device, so each end of the link has one.
func (b bridge) shape(ctx context.Context, host int, rate int64) error {
	tbf := fmt.Sprintf("root tbf rate %dbps burst %d latency 50ms", rate, max(rate/100, 128<<10))
	return runLines(ctx,
		fmt.Sprintf("tc qdisc replace dev %s %s", b.namespace(host), tbf),
		fmt.Sprintf("tc -n %s qdisc replace dev eth0 %s", b.namespace(host), tbf))
}
