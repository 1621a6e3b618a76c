package cli

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/term"
)

// console is standard error: messages, and below them at most one progress bar.
// It is safe for concurrent use. It draws with carriage returns and spaces
// alone, which every terminal understands.
type console struct {
	w     io.Writer
	width func() int // nil unless w is a terminal

	mu    sync.Mutex
	bar   *bar
	timer *time.Timer
	drawn int // columns that the bar now covers
}

const redrawEvery = 200 * time.Millisecond

func newConsole(w io.Writer) *console {
	c := &console{w: w}
	if terminalWidth(w) > 0 && os.Getenv("TERM") != "dumb" {
		c.width = func() int { return terminalWidth(w) }
	}
	return c
}

// standardWidth is that of a terminal which does not tell, and of the help.
const standardWidth = 80

// terminalWidth returns zero unless w is a terminal.
func terminalWidth(w io.Writer) int {
	f, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return 0
	}
	if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 0 {
		return width
	}
	return standardWidth
}

// say prints a message on a line of its own.
func (c *console) say(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.erase()
	fmt.Fprintf(c.w, "cairn: %s\n", safeLines(fmt.Sprintf(format, args...)))
}

// Write prints one record of a logger as a message.
func (c *console) Write(p []byte) (int, error) {
	c.say("%s", p)
	return len(p), nil
}

func (c *console) logger(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(c, &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.TimeKey && len(groups) == 0 {
				return slog.Attr{}
			}
			return attr
		},
	}))
}

// startProgress shows a bar until endProgress, and returns the function that
// moves it. It returns nil if the console is not a terminal.
func (c *console) startProgress(label string) func(done, total int64) {
	if c.width == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	b := &bar{label: label, start: time.Now()}
	// The bar is drawn by a timer, so that its rate falls even when the transfer has
	// stalled and reports nothing.
	c.bar, c.timer = b, time.AfterFunc(redrawEvery, c.draw)
	return func(done, total int64) {
		c.mu.Lock()
		defer c.mu.Unlock()
		b.done, b.total = done, total
	}
}

func (c *console) endProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar != nil {
		c.timer.Stop()
		c.bar = nil
		c.erase()
	}
}

func (c *console) draw() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bar == nil {
		return
	}
	// Two columns stay free for the ^C that a terminal echoes, and one more keeps
	// the line from wrapping.
	width := max(c.width()-3, 1)
	line := c.bar.render(time.Now(), width)
	fmt.Fprintf(c.w, "\r%-*s", min(c.drawn, width), line)
	c.drawn = max(min(c.drawn, width), utf8.RuneCountInString(line))
	c.timer.Reset(redrawEvery)
}

func (c *console) erase() {
	if c.drawn > 0 {
		fmt.Fprintf(c.w, "\r%s\r", strings.Repeat(" ", c.drawn+len("^C")))
		c.drawn = 0
	}
}
