package builtin

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// maxPictureBytes is what models' APIs take, less what base64 adds.
const maxPictureBytes = 3 << 20

func readFile(r request) ([]byte, error) {
	name, err := r.box.locateFile(r.arg("path"))
	if err != nil {
		return nil, err
	}
	r.Data.ReadFile(Resource(r.Root, name))
	first, count := r.arg("start_line").asCount(), r.arg("lines").asCount()
	limit := tools.MaxResultBytes
	if first+count > 0 {
		limit = maxUndoBytes
	}
	file, err := r.box.read(name, limit)
	if err != nil {
		return nil, err
	} else if !file.Exists {
		return nil, errMissing
	}
	r.Data.SawFile(Resource(r.Root, name), file.digest())
	text := styleOf(file.Contents).decode(file.Contents)
	if kind := http.DetectContentType(file.Contents); !utf8.ValidString(text) {
		if !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind) || len(text) > maxPictureBytes {
			return nil, errNotText
		}
		return jsonval.Object("path", r.arg("path").Raw(), "media_type", jsonval.Quote(kind), "base64", jsonval.Quote(base64.StdEncoding.EncodeToString(file.Contents))), nil
	} else if first+count == 0 {
		return jsonval.Object("path", r.arg("path").Raw(), "contents", jsonval.Quote(text)), nil
	}
	lines := slices.Collect(strings.Lines(text))
	first = max(first, 1)
	if first > max(len(lines), 1) {
		return nil, r.arg("start_line").refuse(hints.InvalidValue, "The file has %d lines. Start at one of them.", len(lines))
	}
	some := lines[first-1:]
	if count > 0 {
		some = some[:min(count, len(some))]
	}
	return jsonval.Object("path", r.arg("path").Raw(), "contents", jsonval.Quote(strings.Join(some, "")),
		"start_line", strconv.Itoa(first), "lines", strconv.Itoa(len(some)), "total_lines", strconv.Itoa(len(lines))), nil
}

// asCount is 0 if the argument is absent. An integer may be written 1e2 or 100.0.
func (a argument) asCount() int {
	count, _ := strconv.ParseFloat(a.Raw(), 64)
	return int(min(count, 1<<30))
}
