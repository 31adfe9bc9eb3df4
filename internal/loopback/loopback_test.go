package loopback

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestIsLoopback(t *testing.T) {
	for _, host := range []string{"127.0.0.1:80", "127.8.9.1", "localhost", "LocalHost:0", "[::1]:80", "[::1]", "[::ffff:127.0.0.1]:1"} {
		assert.True(t, IsLoopback(host), host)
	}
	for _, host := range []string{"", ":80", "0.0.0.0:80", "[::]:80", "192.0.2.1", "localhost.example.com", "127.0.0.1.example.com:80", "localhost:80@example.com"} {
		assert.False(t, IsLoopback(host), host)
	}
}

func TestGuard(t *testing.T) {
	guarded := Guard(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }))
	for _, c := range []struct {
		host    string
		origins []string
		want    int
	}{
		{"127.0.0.1:8233", nil, http.StatusNoContent},
		{"localhost:8233", []string{"http://[::1]:3000"}, http.StatusNoContent},
		{"example.com:8233", nil, http.StatusForbidden},
		{"localhost", []string{"https://example.com"}, http.StatusForbidden},
		{"localhost", []string{"http://localhost@example.com"}, http.StatusForbidden},
		{"localhost", []string{"null"}, http.StatusForbidden},
		{"localhost", []string{"http://localhost", "https://example.com"}, http.StatusForbidden},
	} {
		answer := httptest.NewRecorder()
		guarded.ServeHTTP(answer, &http.Request{Host: c.host, Header: http.Header{"Origin": c.origins}})
		assert.Equal(t, c.want, answer.Code, "%+v", c)
	}
}
