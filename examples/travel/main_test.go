package main

import (
	"log"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBookingsAreCancelledOnceEachAndMailWaitsForTheCommit(t *testing.T) {
	var out strings.Builder
	require.NoError(t, tell(t.Context(), "", log.New(&out, "", 0)))
	require.Equal(t, `The museum is down.
  airline: booked seat-1
  hotel: booked room-1
  agent: museum.book failed (connection_failure), so I roll back
  hotel: cancelled room-1
  airline: cancelled seat-1
The museum is up.
  airline: booked seat-2
  hotel: booked room-2
  museum: booked ticket-1
  agent: all is booked, so I commit
  mail server: Booked: seat-2 and room-2
`, out.String())
}
