package tools

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAUnionIsExplainedByTheBranchThatWasMeant(t *testing.T) {
	schema := MustSchema(`{"properties":{"pay":{"oneOf":[{"$ref":"#/$defs/Card"},{"$ref":"#/$defs/Gift"}]}},"$defs":{
		"Card":{"properties":{"kind":{"const":"card"}},"required":["kind","last4"]},
		"Gift":{"properties":{"kind":{"const":"gift"}},"required":["kind","code"]}}}`)
	for kind, key := range map[string]string{"card": "last4", "gift": "code", "cash": "kind"} {
		require.Equal(t, key, schema.Check([]byte(`{"pay":{"kind":"`+kind+`"}}`)).Key)
	}
}
