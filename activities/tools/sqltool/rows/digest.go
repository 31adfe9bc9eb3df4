package rows

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// An approved statement must do what its diff showed. A sequence, a clock or chance gives
// other values each time that it runs, so it is tried out twice to see which columns those are.

// shown is what a statement was seen to do.
type shown struct {
	Sum string
	// Varies names the columns that do not count.
	Varies []string
}

func (c *Changed) nameOfColumn(i int, after bool) string {
	return fmt.Sprintf("%t %q %q", after, c.Table, c.Columns[i].Name)
}

// columns has the sorted values of each column, before and after.
func (s Set) columns() map[string][]Value {
	all := map[string][]Value{}
	for _, table := range s {
		for side, after := range []bool{false, true} {
			values := make([][]Value, len(table.Columns))
			for _, change := range table.Changes {
				for i, value := range []Row{change.Before, change.After}[side].Values() {
					values[i] = append(values[i], value)
				}
			}
			for i := range values {
				name := table.nameOfColumn(i, after)
				slices.Sort(values[i])
				all[name] = append(all[name], values[i]...)
			}
		}
	}
	return all
}

// Trial is one run of a held statement.
type Trial struct {
	Set
	// Earlier is what the held statements before it wrote.
	Earlier Set
	// Numbered is that of Captured.
	Numbered map[string]bool
}

// Digest takes the same statement's second trial, and the rows of a later one if it has Times.
// What it finds may vary only where earlier statements have written what varies.
func (t Trial) Digest(again Trial, later Set) string {
	first, second, now := t.columns(), again.columns(), time.Now()
	earlier, earlierAgain := t.Earlier.columns(), again.Earlier.columns()
	third := later.columns()
	varies := slices.DeleteFunc(t.Times(), func(name string) bool { return later == nil || slices.Equal(first[name], third[name]) })
	for _, table := range t.Set {
		written := make([]bool, len(table.Columns))
		for _, change := range table.Changes {
			before, after := change.Before.Values(), change.After.Values()
			for i := range after {
				// The next rowid is the same in both trials, and so is a coarse clock.
				written[i] = written[i] || t.Numbered[table.Table] && table.Key[0] == i || (before == nil || before[i] != after[i]) && isNear(after[i], now, aDayOrSo)
			}
		}
		for i := range table.Columns {
			left := table.nameOfColumn(i, true)
			inherits := !slices.Equal(earlier[left], earlierAgain[left])
			for _, after := range []bool{false, true} {
				if name := table.nameOfColumn(i, after); after && written[i] || (after || inherits) && !slices.Equal(first[name], second[name]) {
					varies = append(varies, name)
				}
			}
		}
	}
	digest, _ := json.Marshal(shown{t.sum(varies), varies}) // it has only strings
	return string(digest)
}

// Matches reports whether a statement has done what a Digest says.
func (s Set) Matches(digest string) bool {
	var seen shown
	return json.Unmarshal([]byte(digest), &seen) == nil && s.sum(seen.Varies) == seen.Sum
}

// Times names the columns that got a time, such as now plus 30 days, which could be the same in two trials within a second.
func (s Set) Times() (names []string) {
	now := time.Now()
	for _, table := range s {
		named := make([]bool, len(table.Columns))
		for _, change := range table.Changes {
			before := change.Before.Values()
			for i, value := range change.After.Values() {
				ticks := value.Kind() == Number || strings.Contains(value.Data(), ":")
				if !named[i] && ticks && (before == nil || before[i] != value) && !strings.Contains(value.Data(), ".") && isNear(value, now, years) && !isNear(value, now, aDayOrSo) {
					names, named[i] = append(names, table.nameOfColumn(i, true)), true
				}
			}
		}
	}
	return names
}

const aDayOrSo, years = 40 * time.Hour, 20 * 365 * 24 * time.Hour

// isNear reports a date, or seconds or milliseconds since 1970, that is near now.
func isNear(value Value, now time.Time, near time.Duration) bool {
	data := value.Data()
	if day, err := time.Parse(time.DateOnly, data[:min(len(data), len(time.DateOnly))]); err == nil {
		return now.Sub(day).Abs() < near
	}
	n, _ := strconv.ParseFloat(data, 64)
	return value.Kind() == Number && min(math.Abs(n-float64(now.Unix())), math.Abs(n/1000-float64(now.Unix()))) < near.Seconds()
}

// sum covers each row's key, and the values that it loses and gains.
func (s Set) sum(varies []string) string {
	var lines []string
	for _, table := range s {
		counts := make([][2]bool, len(table.Columns))
		for i, column := range table.Columns {
			for side, after := range []bool{false, true} {
				counts[i][side] = column.isData() && !column.Stamp && !slices.Contains(varies, table.nameOfColumn(i, after))
			}
		}
		for _, change := range table.Changes {
			before, after := change.Before.Values(), change.After.Values()
			line := []Value{Text.Of(table.Table), Text.Of(fmt.Sprint(before == nil, after == nil))}
			for i := range table.Columns {
				if before != nil && after != nil && table.Key != nil && before[i] == after[i] && !slices.Contains(table.Key, i) {
					continue
				}
				for side, values := range [][]Value{before, after} {
					if values != nil && counts[i][side] {
						line = append(line, Number.Of(strconv.Itoa(2*i+side)), values[i])
					}
				}
			}
			lines = append(lines, string(Join(line)))
		}
	}
	slices.Sort(lines)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(lines, "\x00"))))
}
