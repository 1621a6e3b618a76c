package main

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
)

// seriesChart draws each contender's best history: its progress above, and what it wasted below.
func (r *report) seriesChart() []byte {
	const width, height = 880, 520
	var svg bytes.Buffer
	openSVG(&svg, width, height)
	if s := r.Series; s != nil {
		var best []*history
		for _, contender := range []string{bothOn, bothOff, dcpAsync} {
			if h := s.best(contender); h != nil {
				best = append(best, h)
			}
		}
		drawProgress(&svg, s.Failures, best)
		drawWaste(&svg, best)
		fmt.Fprintf(&svg, `<text x="16" y="%d" fill="#555555">%v of state on %d hosts; %s to the store, %s between nodes. %s.</text>`+"\n",
			height-14, byteCount(s.Bytes), hosts, megabytes(s.StoreRate), megabytes(s.NodeRate), r.Machine)
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

func colourOf(h *history) string {
	return map[string]string{bothOn: "#1f6feb", bothOff: "#3d444d", dcpAsync: "#c2570c"}[h.Contender]
}

func drawProgress(svg *bytes.Buffer, failures []failure, histories []*history) {
	const left, top, bottom, wide = 60.0, 64.0, 310.0, 600.0
	var end float64
	for _, h := range histories {
		end = max(end, h.Progress[len(h.Progress)-1][0])
	}
	x := func(seconds float64) float64 { return left + wide*seconds/end }
	y := func(seconds float64) float64 { return bottom - (bottom-top)*seconds/end }
	svg.WriteString(`<text x="16" y="28" font-weight="bold" font-size="15">Training done, against time</text>` + "\n")
	fmt.Fprintf(svg, `<path d="M%g %gV%gh%g" fill="none" stroke="#9aa5b1"/>`+"\n", left, top, bottom, wide)
	for tick := 0.0; tick <= end; tick += 60 {
		fmt.Fprintf(svg, `<text x="%.0f" y="%g" text-anchor="middle" fill="#555555">%g s</text>`, x(tick), bottom+18, tick)
		fmt.Fprintf(svg, `<text x="%g" y="%.0f" text-anchor="end" fill="#555555">%g s</text>`+"\n", left-6, y(tick)+4, tick)
	}
	for _, f := range failures {
		label := "crash"
		if len(f.Lost) > 0 {
			label = "node lost"
		}
		fmt.Fprintf(svg, `<path d="M%.0f %gV%g" stroke="#d0d7de" stroke-dasharray="3 3"/>`, x(f.At), top-6, bottom)
		fmt.Fprintf(svg, `<text x="%.0f" y="%g" text-anchor="middle" font-size="11" fill="#555555">%s</text>`+"\n", x(f.At), top-10, label)
	}
	var labelled []float64
	for _, h := range histories {
		var points []string
		for _, p := range h.Progress {
			points = append(points, fmt.Sprintf("%.1f,%.1f", x(p[0]), y(p[1])))
		}
		label := y(h.Progress[len(h.Progress)-1][1]) + 4
		for slices.ContainsFunc(labelled, func(other float64) bool { return math.Abs(label-other) < 15 }) {
			label++
		}
		labelled = append(labelled, label)
		fmt.Fprintf(svg, `<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`, strings.Join(points, " "), colourOf(h))
		fmt.Fprintf(svg, `<text x="%g" y="%.0f" fill="%s">%s</text>`+"\n", left+wide+8, label, colourOf(h), h.Contender)
	}
}

func drawWaste(svg *bytes.Buffer, histories []*history) {
	const left, top, longest, pitch = 220.0, 390, 580.0, 28
	parts := []struct{ name, colour string }{{"stalls", "#1b1f24"}, {"repeated steps", "#768390"}, {"recovery", "#c4ccd4"}}
	fmt.Fprintf(svg, `<text x="16" y="%d" font-weight="bold" font-size="15">Time wasted</text>`+"\n", top-16)
	for i, part := range parts {
		x := left + 130*float64(i)
		fmt.Fprintf(svg, `<rect x="%g" y="%d" width="12" height="12" fill="%s"/><text x="%g" y="%d">%s</text>`+"\n", x, top-27, part.colour, x+17, top-16, part.name)
	}
	var most float64
	for _, h := range histories {
		most = max(most, h.wasted())
	}
	for i, h := range histories {
		x, y := left, top+i*pitch
		fmt.Fprintf(svg, `<text x="16" y="%d" fill="%s">%s</text>`, y+14, colourOf(h), h.Contender)
		for j, seconds := range []float64{h.Stalls, h.Repeated, h.Recovery} {
			length := longest * seconds / most
			fmt.Fprintf(svg, `<rect x="%.1f" y="%d" width="%.1f" height="19" fill="%s"/>`, x, y, length, parts[j].colour)
			x += length
		}
		fmt.Fprintf(svg, `<text x="%.0f" y="%d">%.1f s</text>`+"\n", x+6, y+14, h.wasted())
	}
}
