package site

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"errors"
	"html/template"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/internal/difftext"
	"github.com/agenttx-go/agenttx/internal/storytext"
	"github.com/agenttx-go/agenttx/internal/terminal"
)

var (
	//go:embed templates
	files embed.FS
	//go:embed style.css
	styleFile string
)

// style has the line ends that a browser hashes, whichever the checkout has.
func style() string { return strings.ReplaceAll(styleFile, "\r", "") }

var styleHash = sync.OnceValue(func() string {
	sum := sha256.Sum256([]byte(style()))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
})

var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"style":    func() template.CSS { return template.CSS(style()) },
		"link":     link,
		"pathOf":   PathOf,
		"status":   statusNamed,
		"time":     localTime,
		"notes":    storytext.Notes,
		"approval": storytext.Approval,
		"counts":   difftext.Counts,
		"summary":  difftext.Summary,
		"heading":  difftext.Heading,
		"lines":    difftext.Lines,
		"starts":   strings.HasPrefix,
	}).ParseFS(files, "templates/*.html"))
})

func render(w http.ResponseWriter, code int, name string, data any) {
	var page strings.Builder
	if err := templates().ExecuteTemplate(&page, name+".html", data); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(code)
	// Hidden characters are spelt out over the whole page, so that no template can forget to.
	parts := strings.Split(page.String(), "\t")
	for i, part := range parts {
		parts[i] = terminal.Lines(part)
	}
	_, _ = io.WriteString(w, strings.Join(parts, "\t")) // the browser may have gone
}

func showProblem(w http.ResponseWriter, code int, err error) {
	render(w, code, "problem", struct{ Title, Message string }{http.StatusText(code), message(err)})
}

// message is an error's text without its code.
func message(err error) string {
	if refusal, ok := errors.AsType[*connect.Error](err); ok {
		return refusal.Message()
	}
	return err.Error()
}

func httpStatus(err error) int {
	switch connect.CodeOf(err) {
	case connect.CodeInvalidArgument:
		return http.StatusBadRequest
	case connect.CodePermissionDenied:
		return http.StatusForbidden
	case connect.CodeNotFound:
		return http.StatusNotFound
	case connect.CodeFailedPrecondition, connect.CodeAborted:
		return http.StatusConflict
	case connect.CodeUnavailable, connect.CodeResourceExhausted:
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

// localTime names the zone, since it is the node's and need not be the reader's.
func localTime(stamp string) string {
	at, err := time.Parse(time.RFC3339, stamp)
	if err != nil {
		return stamp
	}
	return at.Local().Format(time.DateTime + " MST")
}
