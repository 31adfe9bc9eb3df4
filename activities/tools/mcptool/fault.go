package mcptool

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os/exec"
	"strings"
	"syscall"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/remote"
)

// fault is a failure to connect whose cause is known. Its category is never
// one of a missing file or record, which the node would take for a reading.
type fault struct {
	category hints.Category
	// what follows the server's name, and cure is for a person.
	what, cure string
	// mayPass means that another try could go differently.
	mayPass bool
}

func (f *fault) Error() string { return "it " + f.what + ". " + f.cure }

func (f *fault) result(service string) tools.Result {
	result := tools.Refuse(hints.New(f.category, "", "", fmt.Sprintf("%s %s. Nothing was done. %s", service, f.what, f.cure)))
	result.Error = service + " " + f.what
	if f.mayPass {
		result.Outcome = tools.Retry
	}
	return result
}

const (
	fixURL     = "A person must correct its url in the tools file."
	fixCommand = "A person must check its command in the tools file."
)

var errLegacySSE = &fault{
	category: hints.HTTPClientError, what: "speaks the legacy HTTP+SSE transport, which is not supported",
	cure: "A person must put its streamable HTTP url, often /mcp, in the tools file.",
}

// statusFault returns nil for a status that says nothing of the server's settings.
func statusFault(status int) *fault {
	const fixHeaders = "A person must correct its headers in the tools file."
	switch {
	case status == http.StatusUnauthorized:
		return &fault{category: hints.Authentication, what: "does not accept the node's credentials (HTTP 401)", cure: fixHeaders}
	case status == http.StatusForbidden:
		return &fault{category: hints.PermissionDenied, what: "denies the node access (HTTP 403)", cure: fixHeaders}
	case status/100 == 3:
		return &fault{category: hints.HTTPClientError, what: fmt.Sprintf("redirects (HTTP %d), and redirects are not followed", status), cure: fixURL}
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed, status == http.StatusGone, status == http.StatusNotImplemented:
		return &fault{category: hints.HTTPClientError, what: fmt.Sprintf("has no MCP endpoint at its URL (HTTP %d)", status), cure: fixURL}
	}
	return nil
}

// diagnose names the cause of a failure to connect, or returns nil if waiting may cure it.
func (s *Server) diagnose(ctx context.Context, a *attempt, words string) *fault {
	if known, ok := errors.AsType[*fault](a.err); ok {
		return known
	}
	cause := s.config.Secrets.Mask(remote.Cause(a.err))
	switch {
	case strings.Contains(cause, "unsupported protocol version"):
		return &fault{category: hints.Unknown, what: "speaks no version of MCP that the node does: " + cause, cure: "A person must update one of them."}
	case s.config.Command != "":
		return commandFault(a, cause, words)
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](a.err)
	if _, plain := errors.AsType[tls.RecordHeaderError](a.err); untrusted || plain || errors.Is(a.err, http.ErrSchemeMismatch) {
		return &fault{category: hints.HTTPClientError, what: "cannot be reached over TLS: " + cause, cure: "A person must correct its url or its certificate."}
	}
	if rejected := a.last.rejection.Load(); rejected != nil {
		return s.rejectionFault(ctx, rejected)
	}
	if strings.Contains(cause, "unsupported content type") || strings.Contains(cause, "failed to decode response") {
		if s.speaksLegacySSE(ctx) {
			return errLegacySSE
		}
		return &fault{category: hints.HTTPClientError, what: "answers at its URL with something that is not MCP", cure: fixURL}
	}
	return nil
}

func commandFault(a *attempt, cause, words string) *fault {
	const shellCannotRun, shellCannotFind = 126, 127
	if a.connection == nil {
		if !errors.Is(a.err, exec.ErrNotFound) && !errors.Is(a.err, fs.ErrNotExist) && !errors.Is(a.err, fs.ErrPermission) && !errors.Is(a.err, syscall.ENOEXEC) {
			return nil
		}
		return &fault{category: hints.Unknown, what: "has a command that does not exist or cannot be run: " + cause, cure: fixCommand}
	}
	exit, ok := errors.AsType[*exec.ExitError](a.closeErr)
	if !ok || !exit.Exited() {
		return nil
	}
	return &fault{
		category: hints.Unknown, what: fmt.Sprintf("exits as it starts, with status %d: %s", exit.ExitCode(), words), cure: fixCommand,
		mayPass: exit.ExitCode() != shellCannotRun && exit.ExitCode() != shellCannotFind,
	}
}

func (s *Server) rejectionFault(ctx context.Context, rejected *rejection) *fault {
	status := rejected.response.StatusCode
	switch status {
	case http.StatusRequestTimeout, http.StatusConflict, http.StatusTooEarly, http.StatusTooManyRequests:
		return nil
	case http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
		if s.speaksLegacySSE(ctx) {
			return errLegacySSE
		}
	}
	if known := statusFault(status); known != nil || status/100 != 4 {
		return known
	}
	said := s.config.Secrets.Mask(string(rejected.body))
	return &fault{category: hints.HTTPClientError, what: fmt.Sprintf("turns the node away (HTTP %d): %.1000s", status, said), cure: "A person must check its url and headers in the tools file."}
}

// speaksLegacySSE asks as a client of that transport would.
func (s *Server) speaksLegacySSE(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.config.URL, nil)
	if err != nil {
		return false
	}
	request.Header.Set("Accept", eventStream)
	response, err := carrier{s.config.Headers, new(exchange)}.RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return namesEndpoint(response)
}

const eventStream = "text/event-stream"

// namesEndpoint reports whether a response opens with the legacy transport's first event. It consumes nothing.
func namesEndpoint(response *http.Response) bool {
	if !strings.HasPrefix(response.Header.Get("Content-Type"), eventStream) {
		return false
	}
	var seen strings.Builder
	body := response.Body
	defer func() {
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(strings.NewReader(seen.String()), body), body}
	}()
	for lines := bufio.NewScanner(io.TeeReader(body, &seen)); lines.Scan(); {
		if field, value, _ := strings.Cut(lines.Text(), ":"); field == "event" || field == "data" {
			return field == "event" && strings.TrimSpace(value) == "endpoint"
		}
	}
	return false
}
