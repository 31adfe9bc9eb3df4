package observe

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
)

var (
	healthy     = prometheus.NewDesc("agenttx_healthy", "1 if the node can work, as its health check says.", nil, nil)
	open        = prometheus.NewDesc("agenttx_open_transactions", "Transactions that have not ended, or have something left to undo or deliver.", nil, nil)
	residue     = prometheus.NewDesc("agenttx_residue", "Things that may remain and should not, by what they wait for.", []string{"waits_for"}, nil)
	undelivered = prometheus.NewDesc("agenttx_undelivered_effects", "Committed effects that have not left, by what they wait for.", []string{"waits_for"}, nil)
)

// standing reads its gauges from the store at each scrape, so they are right after a restart.
type standing struct {
	store  *store.Store
	health func(context.Context) error
}

func (standing) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{healthy, open, residue, undelivered} {
		to <- desc
	}
}

func (s standing) Collect(to chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	if s.health(context.Background()) == nil {
		gauge(healthy, 1)
	} else {
		gauge(healthy, 0)
	}

	// By whether they need a person.
	transactions, left, unsent := 0, map[bool]int{}, map[bool]int{}
	err := s.store.Each(true, 0, func(tx *store.Tx) bool {
		transactions++
		for item := range session.ResidueIn(tx) {
			left[item.NeedsPerson]++
		}
		for effect := range session.Undelivered(tx) {
			unsent[effect.Parked]++
		}
		return true
	})
	if err != nil {
		to <- prometheus.NewInvalidMetric(open, err)
		return
	}
	gauge(open, transactions)
	for needsPerson, waitsFor := range map[bool]string{true: "person", false: "retry"} {
		gauge(residue, left[needsPerson], waitsFor)
		gauge(undelivered, unsent[needsPerson], waitsFor)
	}
}
