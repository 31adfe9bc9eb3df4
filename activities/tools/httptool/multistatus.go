package httptool

import (
	"bytes"
	"encoding/xml"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/activities/tools/remote"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/lazy"
)

// failedItems reads a 207, which answers payload.
func failedItems(body []byte, payload *jsonval.Value) *setback {
	if doc := remote.AsJSON(body); doc != nil {
		return failedJSONItems(jsonval.Parse(doc), payload)
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	return failedResources(body)
}

var statusLine = lazy.Regexp(`^\s*(?:HTTP/[\d.]+ +)?([1-5]\d\d)(?:\s|$)`)

// statusIn reads 404, "404 Not Found" or a whole status line. It returns 0 for anything else.
func statusIn(text string) int {
	m := statusLine().FindStringSubmatch(text)
	if m == nil {
		return 0
	}
	status, _ := strconv.Atoi(m[1])
	return status
}

// failedResources reads WebDAV's multistatus. That may leave out what worked, so its setback is never total.
func failedResources(body []byte) *setback {
	type verdict struct {
		Status      string `xml:"status"`
		Description string `xml:"responsedescription"`
	}
	var doc struct {
		XMLName   xml.Name `xml:"multistatus"`
		Responses []struct {
			verdict
			Hrefs      []string  `xml:"href"`
			Properties []verdict `xml:"propstat"`
		} `xml:"response"`
	}
	decoder := xml.NewDecoder(bytes.NewReader(bytes.ToValidUTF8(body, []byte("?"))))
	decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	if decoder.Decode(&doc) != nil {
		return &setback{said: "the outcomes of its items cannot be read: " + string(body)}
	}
	var said []string
	for _, response := range doc.Responses {
		for _, v := range append(response.Properties, response.verdict) {
			if statusIn(v.Status) >= 300 {
				said = append(said, strings.Join(strings.Fields(strings.Join(response.Hrefs, ", ")+": "+v.Status+" "+v.Description), " "))
			}
		}
	}
	if said == nil {
		return nil
	}
	return &setback{said: strings.Join(said, "; ")}
}

// tally counts the items of a 207 in JSON, for which there is no standard.
type tally struct {
	failed []string
	// refused counts the failures that have a 4xx status.
	refused int
	worked  bool
}

func failedJSONItems(doc, payload *jsonval.Value) *setback {
	var t tally
	t.visit(doc, 0)
	if t.failed == nil && !marksOf(doc).failed {
		return nil
	} else if t.failed == nil {
		return &setback{said: doc.Raw()}
	}
	// An answer may list only the failures, so all failed only if it has one for each item sent.
	sent := 0
	for node := range payload.Walk() {
		if node.IsList() {
			sent = max(sent, len(node.Members()))
		}
	}
	return &setback{
		said:  `{"errors":[` + strings.Join(t.failed, ",") + `]}`,
		total: !t.worked && t.refused == len(t.failed) && t.refused == sent,
	}
}

func (t *tally) visit(value *jsonval.Value, depth int) {
	if depth > jsonval.MaxDepth {
		return
	}
	for _, member := range value.Members() {
		switch marks := marksOf(member.Value); {
		case marks.failed:
			t.failed = append(t.failed, member.Raw())
			if marks.status/100 == 4 {
				t.refused++
			}
		case marks.worked && value.IsList():
			// What is inside is the item's own data, whatever its fields are called.
			t.worked = true
		default:
			t.worked = t.worked || marks.worked
			t.visit(member.Value, depth+1)
		}
	}
}

// marks is what an object's own fields say of how it went.
type marks struct {
	status         int
	failed, worked bool
}

var failedWords = []string{"error", "failed", "failure", "fail", "rejected"}

func marksOf(object *jsonval.Value) (m marks) {
	if !object.IsObject() {
		return m
	}
	for _, field := range object.Members() {
		switch strings.ToLower(strings.ReplaceAll(field.Name, "_", "")) {
		case "status", "statuscode", "httpstatus", "httpstatuscode", "code", "result":
			m.status = max(m.status, statusIn(field.Text()))
			m.failed = m.failed || slices.Contains(failedWords, strings.ToLower(field.Text()))
		case "success", "succeeded", "ok":
			m.failed, m.worked = m.failed || field.Raw() == "false", m.worked || field.Raw() == "true"
		case "error", "errors", "haserrors", "errormessage", "failed", "failure", "failures", "rejected":
			m.failed = m.failed || isSet(field.Value)
		}
	}
	m.failed, m.worked = m.failed || m.status >= 400, m.worked || m.status/100 == 2
	return m
}
