package mcptool

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// The values of Call.Output.
const (
	AsText = "text"
	AsJSON = "json"
)

// content is a tool's result, in its parts.
type content struct {
	result, structured *jsonval.Value
	blocks             []jsonval.Member
	// texts are those of the text blocks or, if there are none, of the embedded resources.
	texts []*jsonval.Value
}

func readContent(result *jsonval.Value) (c content, ok bool) {
	list := result.Get("content")
	c = content{result: result, structured: result.Get("structuredContent"), blocks: list.Members()}
	var embedded []*jsonval.Value
	for _, block := range c.blocks {
		if text := block.Get("text"); block.Get("type").Text() == "text" && text.IsString() {
			c.texts = append(c.texts, text)
		} else if text := block.Get("resource", "text"); text.IsString() {
			embedded = append(embedded, text)
		}
	}
	if c.texts == nil {
		c.texts = embedded
	}
	return c, result.IsObject() && (list.IsNull() || list.IsList())
}

func (c content) text() string {
	var texts []string
	for _, text := range c.texts {
		texts = append(texts, text.Text())
	}
	return strings.Join(texts, "\n")
}

// plain reports whether the blocks are one text and nothing else.
func (c content) plain() bool {
	return len(c.blocks) == 1 && len(c.texts) == 1 && c.blocks[0].Get("type").Text() == "text"
}

// body is what outcomes and hint rules see of a result that is no error.
func (c content) body() string {
	switch {
	case !c.structured.IsNull():
		return c.structured.Raw()
	case slices.ContainsFunc(c.blocks, func(block jsonval.Member) bool { return block.Get("type").Text() != "text" }):
		return string(c.asText())
	}
	return c.text()
}

// asText has the text as it came, and the blocks too if there is more to them.
func (c content) asText() json.RawMessage {
	var fields []string
	if len(c.texts) == 1 {
		fields = []string{"text", c.texts[0].Raw()}
	} else if len(c.texts) > 1 || len(c.blocks) == 0 {
		fields = []string{"text", jsonval.Quote(c.text())}
	}
	if len(c.blocks) > 0 && !c.plain() {
		fields = append(fields, "content", c.result.Get("content").Raw())
	}
	return jsonval.Object(fields...)
}

// output is the step's output, or nil for the usual reading of body. used are
// the paths of it that templates name.
func (c content) output(as string, used [][]string) json.RawMessage {
	switch {
	case as == AsText, as == "" && onlyText(used) && len(c.blocks) > 0 && !c.hasTextField():
		return c.asText()
	case !c.structured.IsNull():
		// A template that sends the whole must not send what was added to it.
		if slices.ContainsFunc(used, func(path []string) bool { return len(path) == 0 }) {
			return nil
		}
		return c.withOtherBlocks()
	case len(c.blocks) > 1, c.plain() && c.text() != "" && strings.TrimSpace(strings.TrimPrefix(c.text(), "\uFEFF")) == "":
		return c.asText()
	case c.result.Get("toolResult") != nil && len(c.blocks) == 0: // from before results had content
		return json.RawMessage(c.result.Get("toolResult").Raw())
	}
	return nil
}

func onlyText(used [][]string) bool {
	return len(used) > 0 && !slices.ContainsFunc(used, func(path []string) bool { return !slices.Equal(path, []string{"text"}) })
}

// hasTextField reports whether the result, read as JSON, has a field named "text" of its own.
func (c content) hasTextField() bool {
	if !c.structured.IsNull() {
		return c.structured.Get("text") != nil
	}
	text := strings.TrimSpace(strings.TrimPrefix(c.text(), "\uFEFF"))
	return c.plain() && jsonval.Valid(text) && jsonval.Parse(text).Get("text") != nil
}

// inexact says why what an undo would write back may not be what was read.
func (c content) inexact(as string, used [][]string) error {
	switch {
	case len(used) > 0 && !utf8.ValidString(c.result.Raw()):
		return errors.New("the server sent text that is not UTF-8, so it could not be put back")
	case as != "" || !onlyText(used) || c.structured.Get("text") != nil:
		return nil
	case c.hasTextField():
		return errors.New("${before.text} could be the whole JSON text or its field 'text'. Say which in the tools file, with 'output: text' or 'output: json'")
	case len(c.blocks) > 1 || len(c.blocks) > len(c.texts):
		return errors.New("the result is not one text, so ${before.text} may not be what was there. In the tools file, name a block, as in ${before.content.0.text}")
	}
	return nil
}

// withOtherBlocks adds to the structured content the blocks that do not just repeat it.
func (c content) withOtherBlocks() json.RawMessage {
	// SDKs wrap a value in one field, and give each item of a list its own block.
	const deepest = 2
	said := map[string]bool{"": true}
	for node := range c.structured.Walk() {
		if len(node.Path) <= deepest {
			said[normal(node.Text())] = true
		}
	}
	var others []string
	for _, block := range c.blocks {
		isText := block.Get("type").Text() == "text"
		if isText && !said[normal(block.Get("text").Text())] || !isText && !said[normal(block.Raw())] {
			others = append(others, block.Raw())
		}
	}
	if others == nil {
		return nil
	}
	fields := []string{"result", c.structured.Raw()}
	if c.structured.IsObject() {
		fields = nil
		for _, field := range c.structured.Members() {
			fields = append(fields, field.Name, field.Raw())
		}
	}
	name := "_content"
	for c.structured.Get(name) != nil {
		name = "_" + name
	}
	return jsonval.Object(append(fields, name, "["+strings.Join(others, ",")+"]")...)
}

func normal(text string) string {
	if jsonval.Valid(text) {
		return jsonval.Canonical(text)
	}
	return text
}
