package main

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// chart draws medians as bars in four panels, each to its own scale.
func (r *report) chart() []byte {
	const width, height, panelHeight = 880, 440, 200
	var svg bytes.Buffer
	openSVG(&svg, width, height)
	for i, p := range []struct{ title, group, kind string }{
		{"Save and fsync, disk", "disk", "save"},
		{"Stall of a background save", "disk", "stall"},
		{"Restore, cold disk", "disk", "restore"},
		{"Save, tmpfs", "tmpfs", "save"},
	} {
		x, y := 16+i%2*width/2, 28+i/2*panelHeight
		fmt.Fprintf(&svg, `<text x="%d" y="%d" font-weight="bold" font-size="15">%s</text>`+"\n", x, y, p.title)
		drawBars(&svg, x, y+12, r.bars(p.group, p.kind))
	}
	fmt.Fprintf(&svg, `<text x="16" y="%d" fill="#555555">Medians for %v of state; shorter is better. %s.</text>`+"\n</svg>\n", height-14, byteCount(r.Bytes), r.Machine)
	return svg.Bytes()
}

func openSVG(svg *bytes.Buffer, width, height int) {
	fmt.Fprintf(svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13">`+"\n", width, height)
	fmt.Fprintf(svg, `<rect width="%d" height="%d" fill="#ffffff"/>`+"\n", width, height)
}

type bar struct {
	label   string
	seconds float64
}

func (r *report) bars(group, kind string) (bars []bar) {
	for _, f := range r.Figures {
		label, ok := strings.CutPrefix(f.Name, kind+": ")
		detail := kind != "stall" && label != "raw, best" && label != "Cairn" && (strings.HasPrefix(label, "raw") || strings.HasPrefix(label, "Cairn"))
		if ok && f.Group == group && !detail {
			bars = append(bars, bar{label, f.Median})
		}
	}
	slices.SortFunc(bars, func(a, b bar) int { return cmp.Compare(a.seconds, b.seconds) })
	return bars
}

func drawBars(svg *bytes.Buffer, x, y int, bars []bar) {
	const labelWidth, longest, pitch = 120, 220, 23
	for i, b := range bars {
		colour, top := "#9aa5b1", y+i*pitch
		if strings.HasPrefix(b.label, "Cairn") {
			colour = "#1f6feb"
		} else if strings.HasPrefix(b.label, "raw") {
			colour = "#3d444d"
		}
		length := max(int(longest*b.seconds/bars[len(bars)-1].seconds), 1)
		value := fmt.Sprintf("%.0f ms", 1000*b.seconds)
		if b.seconds < 0.01 {
			value = fmt.Sprintf("%.2f ms", 1000*b.seconds)
		}
		fmt.Fprintf(svg, `<text x="%d" y="%d">%s</text>`, x, top+13, b.label)
		fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%d" height="17" fill="%s"/>`, x+labelWidth, top, length, colour)
		fmt.Fprintf(svg, `<text x="%d" y="%d">%s</text>`+"\n", x+labelWidth+length+6, top+13, value)
	}
}
