package main

import (
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
)

// plot draws each ratio as a bar from 1 on a log scale, with its spread.
func (r results) plot() string {
	const width, left, right, top, pitch = 960, 470, 850, 56, 26
	drawn := slices.DeleteFunc(slices.Clone(comparisons), func(t comparison) bool { return r.ratios(t) == nil })
	low, high := -2.0, 2.0
	for _, t := range drawn {
		ratios := r.ratios(t)
		low, high = min(low, math.Floor(math.Log2(slices.Min(ratios)))), max(high, math.Ceil(math.Log2(slices.Max(ratios))))
	}
	x := func(ratio float64) float64 { return left + (right-left)*(math.Log2(ratio)-low)/(high-low) }
	bottom := float64(top + pitch*len(drawn))

	var svg strings.Builder
	text := func(x, y float64, anchor, content string) {
		fmt.Fprintf(&svg, `<text x="%.0f" y="%.0f" text-anchor="%s">%s</text>`+"\n", x, y, anchor, html.EscapeString(content))
	}
	line := func(x1, y1, x2, y2 float64, colour string, thickness int) {
		fmt.Fprintf(&svg, `<path d="M%.1f %.0fL%.1f %.0f" stroke="%s" stroke-width="%d"/>`+"\n", x1, y1, x2, y2, colour, thickness)
	}
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %.0f" font-family="sans-serif" font-size="12">`+"\n", width, bottom+12)
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	text(width/2, 20, "middle", "The speed of agenttx as a multiple of another's. Blue is faster and orange slower. The thin line is the spread.")
	for power := low; power <= high; power++ {
		ratio, label := math.Exp2(power), fmt.Sprint(math.Exp2(math.Abs(power)))
		if power < 0 {
			label = "1/" + label
		}
		line(x(ratio), top, x(ratio), bottom, "#ddd", 1)
		text(x(ratio), top-8, "middle", label)
	}
	for i, t := range drawn {
		y, ratios, colour := float64(top+pitch*i+pitch/2), r.ratios(t), "#56b4e9"
		if median(ratios) < 1 {
			colour = "#e69f00"
		}
		text(left-10, y+4, "end", t.ours.title()+", beside "+t.against)
		line(x(1), y, x(median(ratios)), y, colour, 14)
		line(x(slices.Min(ratios)), y, x(slices.Max(ratios)), y, "black", 1)
		text(right+14, y+4, "start", figure(median(ratios)))
	}
	return svg.String() + "</svg>\n"
}
