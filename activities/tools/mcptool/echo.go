package mcptool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/lazy"
)

// An error often repeats an argument, and a title such as "HTTP 503" says nothing of how the call went.

var (
	// leadsToCause ends the words after which a server gives its own reason.
	leadsToCause = lazy.Regexp(`(?i)(?:^|\b(?:\w*error(?: -?\d+)?|\w*exception|failed(?: with)?|returned|answered|responded(?: with)?|got|received|` +
		`status|code|message|reason|request|call|connection|operation|upstream|gateway|tool \S+))\W*$`)
	leadsToStatus = lazy.Regexp(`(?i)\b(?:HTTP(?:/[\d.]+)?|status|code|error)\W*$`)
	// likeStatus is read as one when the right words follow it.
	likeStatus = lazy.Regexp(`\b[3-5]\d\d\b`)
	// asSubject starts the words that say something about a name.
	asSubject = lazy.Regexp(`^\W* (?:is|was|has|does|already)\b`)
	inQuotes  = lazy.Regexp("['\"`]$")
)

// echoes are the strings of a call's arguments that would sway how its error is read.
type echoes []string

// echoesIn gives up on very many arguments in a very long text, since each costs a pass over it.
func (t try) echoesIn(text string) (found echoes, complete bool) {
	const maxTime, maxBytesToHide = 3 * time.Second, 32 << 20
	start, tried := time.Now(), map[string]bool{"": true}
	for node := range jsonval.Parse(t.arguments).Walk() {
		if !node.IsString() {
			continue
		}
		for _, value := range []string{node.Text(), node.Raw()[1 : len(node.Raw())-1]} {
			if !tried[value] && strings.Contains(text, value) && t.sways(value) {
				found = append(found, value)
			}
			tried[value] = true
		}
		if len(found)*len(text) > maxBytesToHide || time.Since(start) > maxTime {
			return nil, false
		}
	}
	slices.SortStableFunc(found, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return found, true
}

func (t try) sways(value string) bool {
	return tools.Reported(value).Outcome != tools.Refused || passing(explain(value).Category) ||
		likeStatus().MatchString(value) || badResult().MatchString(value) || cutShort().MatchString(value) ||
		slices.ContainsFunc(t.Outcomes, func(rule remote.Override) bool { return rule.Contains != "" && strings.Contains(value, rule.Contains) })
}

func explain(text string) hints.Hint { return (*hints.Explainer)(nil).Explain(text) }

func passing(category hints.Category) bool {
	return category == hints.Timeout || category == hints.ConnectionFailure || category == hints.HTTPServerError || category == hints.RateLimited
}

func standIn(i int) string { return fmt.Sprintf("xArg%dx", i) }

// hide puts a plain word in place of each echo. The server may have hit the very fault that an argument
// names, so words that stand where a cause would are kept, unless the rest gives another reason.
func (e echoes) hide(text string) string {
	if len(e) == 0 {
		return text
	}
	rest := e.replace(text, func(before, _, _ string, _ bool) bool { return leadsToStatus().MatchString(before) })
	if category := explain(rest).Category; category != hints.Unknown && !passing(category) {
		return rest
	}
	return e.replace(text, isCause)
}

func (e echoes) replace(text string, keep func(before, value, after string, repeated bool) bool) string {
	for i, value := range e {
		pieces := strings.Split(text, value)
		var own strings.Builder
		for n, before := range pieces[:len(pieces)-1] {
			own.WriteString(before)
			if keep(before, value, pieces[n+1], n > 0) {
				own.WriteString(value)
			} else {
				own.WriteString(standIn(i))
			}
		}
		text = own.String() + pieces[len(pieces)-1]
	}
	return text
}

func isCause(before, value, after string, repeated bool) bool {
	if asSubject().MatchString(after) {
		return false
	}
	// One bare word, such as "timeout", is too likely to be the server's own.
	return leadsToCause().MatchString(before) || !inQuotes().MatchString(before) && (repeated || !strings.Contains(value, " "))
}

// show puts the echoes back.
func (e echoes) show(text string) string {
	for i, value := range e {
		text = strings.ReplaceAll(text, standIn(i), value)
	}
	return text
}

// masked is e as it stands in a text whose secrets are masked.
func (e echoes) masked(secrets *remote.Secrets) (masked echoes) {
	for _, value := range e {
		masked = append(masked, secrets.Mask(value))
	}
	return masked
}

// hint explains text without its echoes, or is nil if they make no difference. A hint's category decides what is undone.
func (e echoes) hint(text string) *hints.Hint {
	own := explain(e.hide(text))
	if own.Category == explain(text).Category {
		return nil
	}
	return new(hints.New(own.Category, e.show(own.Key), e.show(own.Value), hints.Mask(e.show(own.Text))))
}
