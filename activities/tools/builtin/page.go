package builtin

import (
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

const (
	defaultPageItems = 100
	// maxPageBytes keeps a whole page under the size at which a reply through
	// Temporal omits an output.
	maxPageBytes = 240 << 10

	limitProperty = `"limit":{"type":["integer","null"],"minimum":1,"maximum":1000,"description":"Items per page; 100 by default."}`
	pagedOutput   = " If `more` is true, call again with `after` set to `next_after`."
)

// page collects one page of a list.
type page struct {
	limit, bytes int
	items        []string
	// last is the JSON that names the last item.
	last string
	more bool
}

func newPage(r request) *page {
	// An integer may be written 1e2 or 100.0.
	limit, err := strconv.ParseFloat(r.arg("limit").Raw(), 64)
	if err != nil {
		limit = defaultPageItems
	}
	return &page{limit: int(limit)}
}

// add reports whether the item had room. Its member field has the JSON value
// name. An item too large for any page is listed by that alone.
func (p *page) add(field, name string, item []byte) bool {
	if len(item) > maxPageBytes {
		item = jsonval.Object(field, name, "omitted_bytes", strconv.Itoa(len(item)))
	}
	if len(p.items) == p.limit || p.bytes+len(item) > maxPageBytes {
		p.more = true
		return false
	}
	p.items, p.bytes, p.last = append(p.items, string(item)), p.bytes+len(item), name
	return true
}

func (p *page) output() []byte {
	pairs := []string{"items", "[" + strings.Join(p.items, ",") + "]", "more", strconv.FormatBool(p.more)}
	if p.more {
		pairs = append(pairs, "next_after", p.last)
	}
	return jsonval.Object(pairs...)
}
