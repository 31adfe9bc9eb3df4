package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// comparison sets a figure of agenttx beside the fastest of some others.
type comparison struct {
	ours    cell
	against string
	others  []cell
}

var comparisons = func() []comparison {
	beside := func(w work, agents int, against string, theirs work, sides ...string) comparison {
		c := comparison{ours: cell{"agenttx", w, agents}, against: against}
		for _, side := range sides {
			c.others = append(c.others, cell{side, theirs, agents})
		}
		return c
	}
	peers := func(w work, agents int) comparison {
		if w == batch {
			return beside(w, agents, "the faster peer, back to back", backToBack, "dbos", "restate")
		}
		return beside(w, agents, "the faster peer", w, "dbos", "restate")
	}
	return []comparison{
		peers(single, 1), peers(single, 16), peers(single, crowd), peers(paused, 1),
		peers(backToBack, 1), peers(backToBack, 16), peers(backToBack, crowd),
		peers(batch, 1), peers(batch, 16), peers(batch, crowd),
		beside(httpStep, 1, "the textbook saga", httpStep, "textbook"),
		beside(single, 1, "an earlier build", single, "earlier"),
		beside(single, 16, "an earlier build", single, "earlier"),
		beside(httpStep, 1, "an earlier build", httpStep, "earlier"),
		beside(late, 1, "step 100", early, "agenttx"),
	}
}()

func (c cell) byTime() bool { return c.work.byTime && c.agents == 1 }

func (c cell) speed(m measurement) float64 {
	if c.byTime() {
		return 1 / m.median.Seconds()
	}
	return m.perSecond
}

func (c cell) title() string {
	if c.agents == 1 {
		return c.work.title + ", 1 agent"
	}
	return fmt.Sprintf("%s, %d agents", c.work.title, c.agents)
}

func (r results) speeds(c cell) (speeds []float64) {
	for _, m := range r[c] {
		speeds = append(speeds, c.speed(m))
	}
	return speeds
}

// ratios has one for each repeat. It is empty unless all that the comparison names was measured.
func (r results) ratios(t comparison) (ratios []float64) {
	fastest := t.others[0]
	for _, other := range t.others {
		if r[other] == nil {
			return nil
		} else if median(r.speeds(other)) > median(r.speeds(fastest)) {
			fastest = other
		}
	}
	for repeat, ours := range r[t.ours] {
		if theirs, paired := r[fastest][repeat]; paired {
			ratios = append(ratios, t.ours.speed(ours)/fastest.speed(theirs))
		}
	}
	return ratios
}

func (r results) figures(sides []side, rows [][]cell) string {
	head := []string{"Work", "Unit"}
	for _, s := range sides {
		head = append(head, s.title)
	}
	var lines [][]string
	for _, row := range rows {
		c := row[0]
		line := []string{c.title(), "steps/s"}
		for _, s := range sides {
			c.side = s.name
			values := r.speeds(c)
			for i := 0; c.byTime() && i < len(values); i++ {
				line[1], values[i] = "ms", 1000/values[i]
			}
			line = append(line, spread(values))
		}
		lines = append(lines, line)
	}
	return table(head, lines)
}

func (r results) comparisons() string {
	var lines [][]string
	for _, t := range comparisons {
		if ratios := r.ratios(t); ratios != nil {
			lines = append(lines, []string{t.ours.title(), t.against, spread(ratios)})
		}
	}
	return table([]string{"Work", "Beside", "Our speed, as a multiple"}, lines)
}

func table(head []string, lines [][]string) string {
	var text strings.Builder
	for _, line := range slices.Concat([][]string{head, slices.Repeat([]string{"---"}, len(head))}, lines) {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(line, " | "))
	}
	return text.String()
}

// spread is the median, and then the least and the greatest.
func spread(values []float64) string {
	switch len(values) {
	case 0:
		return ""
	case 1:
		return figure(values[0])
	}
	return fmt.Sprintf("%s (%s–%s)", figure(median(values)), figure(slices.Min(values)), figure(slices.Max(values)))
}

// figure has two decimals below 10, one below 100, and none above.
func figure(value float64) string {
	return strconv.FormatFloat(value, 'f', 2-int(min(math.Log10(max(value, 1)), 2)), 64)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
