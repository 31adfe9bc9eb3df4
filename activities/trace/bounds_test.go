package trace

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func failedWith(arguments, key string) *record.Entry {
	return &record.Entry{Step: 2, Call: &record.Call{Arguments: arguments}, Failure: &agenttxv1.Failure{Key: key}}
}

func TestALongNameIsNotReadAgainForEachItem(t *testing.T) {
	list := `"` + strings.Repeat("n", 500_000) + `":[` + strings.Repeat("1,", 10_000) + `1]`
	newTransaction(t)(func(tx *store.Tx) {
		appendStep(tx, `{}`, `{`+list+`,"id":"cus-404"}`)
		assert.EqualValues(t, 1, Blame(tx, failedWith(`{`+list+`,"id":"cus-404"}`, "id")).Step)
	})
}

func TestAnEndlessTraceBlamesNoStep(t *testing.T) {
	name := strings.Repeat("n", 900_000)
	newTransaction(t)(func(tx *store.Tx) {
		appendStep(tx, `{}`, `{"`+name+`":[`+strings.Repeat("1,", 3_000_000)+`1]}`)
		start := time.Now()
		assert.Zero(t, Blame(tx, failedWith(`{"id":"${steps.1.`+name+`}"}`, "id")))
		assert.Less(t, time.Since(start), 10*maxTime)
	})
}
