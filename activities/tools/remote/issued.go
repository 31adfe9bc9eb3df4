package remote

import (
	"slices"
	"sync/atomic"
)

const (
	// issuedName stands in the marker of a secret that no variable holds.
	issuedName = "oauth2"
	// maxIssued leaves room for tokens that were replaced while still in use.
	maxIssued = 8
)

// Issued masks secrets that come and go while the node runs, such as access
// tokens. Their marker is never turned back into them.
type Issued struct{ latest atomic.Pointer[[]*secret] }

// Issue adds an Issued. Like Add, it is for the time before s is in use.
func (s *Secrets) Issue() *Issued {
	if s.byName[issuedName] == nil {
		s.Add(issuedName, "", "")
		s.byName[issuedName].credential = false // A variable of this name may take its place.
	}
	issued := &Issued{}
	issued.latest.Store(new([]*secret))
	s.issued = append(s.issued, issued)
	return issued
}

// Hide masks value from now on. Only one goroutine may call it at a time.
func (i *Issued) Hide(value string) {
	known := *i.latest.Load()
	i.latest.Store(new(slices.Concat([]*secret{newSecret(value, true)}, known[:min(len(known), maxIssued-1)])))
}

func (s *Secrets) allIssued(yield func(*secret) bool) {
	for _, issued := range s.issued {
		for _, secret := range *issued.latest.Load() {
			if !yield(secret) {
				return
			}
		}
	}
}
