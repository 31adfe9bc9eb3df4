package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// Booking is the tool's result. The node stores it, and hands it to the undo.
type Booking struct {
	ID int `json:"id"`
}

// Airline stands in for a booking service. It knows nothing of agenttx.
type Airline struct {
	mu   sync.Mutex
	keys []string
}

// Book books one seat for each key.
func (a *Airline) Book(_ context.Context, flight, key string) (Booking, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Contains(a.keys, key) {
		a.keys = append(a.keys, key)
		fmt.Printf("  airline: booking %d is a seat on %s\n", len(a.keys), flight)
	}
	return Booking{ID: slices.Index(a.keys, key) + 1}, nil
}

// Cancel may be called again, as any undo may.
func (a *Airline) Cancel(_ context.Context, id int) error {
	fmt.Printf("  airline: booking %d is cancelled\n", id)
	return nil
}
