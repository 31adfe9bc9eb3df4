// Package observe turns a node's work into Prometheus metrics and log lines.
// No label takes a value that a caller chose.
package observe

import (
	"context"
	"log/slog"
	"net/http"
	"path"
	"time"

	"connectrpc.com/connect"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/internal/txn"
	"github.com/agenttx-go/agenttx/internal/version"
)

// Observer watches one node. It sees the work that signals and plans bring as well as the API's.
type Observer struct {
	logger   *slog.Logger
	registry *prometheus.Registry
	// tools are the node's own, whose names may be labels.
	tools map[string]bool

	begun, undos                       prometheus.Counter
	ended, steps, failures, decisions  *prometheus.CounterVec
	stepTime, activityTime, answerTime *prometheus.HistogramVec
}

// New returns the observer of a node. health says why that cannot work, or is nil.
func New(s *store.Store, toolbox *session.Toolbox, logger *slog.Logger, health func(context.Context) error) *Observer {
	registry := prometheus.NewRegistry()
	metrics := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return metrics.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		buckets := []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}
		return metrics.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	o := &Observer{
		logger: logger, registry: registry, tools: map[string]bool{},

		begun:        counter("agenttx_transactions_begun_total", "Transactions begun.").WithLabelValues(),
		ended:        counter("agenttx_transactions_ended_total", "Transactions with nothing left to undo or deliver.", "outcome"),
		steps:        counter("agenttx_steps_total", "Steps run.", "tool", "result"),
		failures:     counter("agenttx_step_failures_total", "Failed steps by their hint's category.", "category"),
		decisions:    counter("agenttx_decisions_total", "Moves back that the planner chose or a caller asked for.", "strategy"),
		undos:        counter("agenttx_undos_total", "Undos of outside steps that succeeded.").WithLabelValues(),
		stepTime:     histogram("agenttx_step_duration_seconds", "Time to run a step with all its tries, or several steps at once.", "tool"),
		activityTime: histogram("agenttx_operation_duration_seconds", "Time to undo, commit or deliver.", "operation"),
		answerTime:   histogram("agenttx_request_duration_seconds", "Time to answer a call of the API.", "method", "code"),
	}
	// A series that first appears at 1 shows no increase.
	for _, outcome := range []string{txn.Committed, txn.RolledBack, txn.Failed} {
		o.ended.WithLabelValues(outcome)
	}
	listed, _ := toolbox.List()
	for _, tool := range listed {
		o.tools[tool.Name] = true
	}
	metrics.NewGauge(prometheus.GaugeOpts{
		Name: "agenttx_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version.Read().Version},
	}).Set(1)
	registry.MustRegister(standing{s, health}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return o
}

// Handler serves the metrics.
func (o *Observer) Handler() http.Handler {
	return promhttp.HandlerFor(o.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

// APIInterceptor times the API's calls.
func (o *Observer) APIInterceptor() connect.UnaryInterceptorFunc {
	return func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
			began, code := time.Now(), "ok"
			response, err := next(ctx, request)
			if err != nil {
				code = connect.CodeOf(err).String()
			}
			o.answerTime.WithLabelValues(path.Base(request.Spec().Procedure), code).Observe(time.Since(began).Seconds())
			return response, err
		}
	}
}
