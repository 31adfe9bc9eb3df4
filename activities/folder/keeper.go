package folder

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"encoding/hex"
	"errors"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// Shelf is a part of the node's store.
type Shelf interface {
	// Get returns nil for a missing key.
	Get(key string) ([]byte, error)
	Has(key string) (bool, error)
	// Put is durable, and atomic for a few keys. A nil value deletes.
	Put(values map[string][]byte) error
	// Each visits the keys that have a prefix, without it. value reads a key's value.
	Each(prefix string, visit func(key string, value func() []byte)) error
}

// The shelf's keys.
const (
	keyContents = "c" // hash: compressed bytes
	keyPin      = "p" // hash of Changes, transaction: the transaction may still need them
	keyEntry    = "e" // hash of the root, path: an entry of its tree
	keyUsed     = "u" // hash of the root: when it was last scanned
	keyWatch    = "w" // transaction: watch
)

// Keeper has the contents of files, each once, and the state of the folders that are being watched.
type Keeper struct {
	shelf Shelf
	// sweeping is held for reading by whoever stores contents that nothing refers to yet.
	sweeping sync.RWMutex

	mu      sync.Mutex
	trees   map[string]*tree
	watches map[string]*watch
	// recent are the Changes that were read last. A diff asks for the same ones for each of their files.
	recent map[string]*Changes
}

// Open reads which transactions were watching their folders.
func Open(shelf Shelf) (*Keeper, error) {
	k := &Keeper{shelf: shelf, trees: map[string]*tree{}, watches: map[string]*watch{}, recent: map[string]*Changes{}}
	var failed error
	err := shelf.Each(keyWatch, func(transaction string, value func() []byte) {
		k.watches[transaction] = &watch{}
		failed = errors.Join(failed, decode(value(), k.watches[transaction]))
	})
	return k, errors.Join(err, failed)
}

func encode(value any) []byte {
	var encoded bytes.Buffer
	_ = gob.NewEncoder(&encoded).Encode(value) // it is given nothing that it refuses
	return encoded.Bytes()
}

func decode(encoded []byte, into any) error {
	return gob.NewDecoder(bytes.NewReader(encoded)).Decode(into)
}

// Their options are fixed, so that making them cannot fail.
var (
	packer = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithZeroFrames(true), zstd.WithEncoderConcurrency(scanners))
		return encoder
	})
	unpacker = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil)
		return decoder
	})
)

var errNotKept = errors.New("its earlier contents are no longer in the store")

// Contents are a file's bytes or a link's target.
func (k *Keeper) Contents(node Node) ([]byte, error) {
	if node.data != nil || node.Kind != File && node.Kind != Link {
		return node.data, nil
	}
	packed, err := k.shelf.Get(keyContents + string(node.Hash[:]))
	if err != nil {
		return nil, err
	} else if packed == nil {
		return nil, errNotKept
	}
	return unpacker().DecodeAll(packed, []byte{})
}

// pile gathers writes, so that many files share a sync. It is safe for concurrent use.
type pile struct {
	shelf  Shelf
	mu     sync.Mutex
	values map[string][]byte
	bytes  int
}

func (k *Keeper) newPile() *pile { return &pile{shelf: k.shelf, values: map[string][]byte{}} }

// keep stores a node's contents unless they are there, and returns it without them.
func (p *pile) keep(node Node) (Node, error) {
	const enough = 4 << 20
	key, data := keyContents+string(node.Hash[:]), node.data
	node.data = nil
	if node.Kind != File && node.Kind != Link {
		return node, nil
	} else if has, err := p.shelf.Has(key); has || err != nil {
		return node, err
	}
	packed := packer().EncodeAll(data, nil)
	p.mu.Lock()
	p.values[key], p.bytes = packed, p.bytes+len(packed)
	full := p.bytes > enough
	p.mu.Unlock()
	if full {
		return node, p.flush()
	}
	return node, nil
}

func (p *pile) flush() error {
	p.mu.Lock()
	values := p.values
	p.values, p.bytes = map[string][]byte{}, 0
	p.mu.Unlock()
	return p.shelf.Put(values)
}

// pin adds changes to the pile, to be kept for as long as a transaction is, and returns their name.
func (p *pile) pin(transaction string, changes *Changes) (name string, err error) {
	encoded := encode(changes)
	node, err := p.keep(Node{Kind: File, Hash: sha256.Sum256(encoded), data: encoded})
	p.values[keyPin+string(node.Hash[:])+transaction] = []byte{1}
	return hex.EncodeToString(node.Hash[:]), err
}

// Changes finds them by their name. They must not be altered.
func (k *Keeper) Changes(name string) (*Changes, error) {
	const mostRecent = 16
	k.mu.Lock()
	changes := k.recent[name]
	k.mu.Unlock()
	if changes != nil {
		return changes, nil
	}
	node := Node{Kind: File}
	hash, _ := hex.DecodeString(name) // a wrong one is not found
	copy(node.Hash[:], hash)
	encoded, err := k.Contents(node)
	if err != nil {
		return nil, err
	}
	changes = &Changes{}
	if err := decode(encoded, changes); err != nil {
		return nil, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.recent) == mostRecent {
		clear(k.recent)
	}
	k.recent[name] = changes
	return changes, nil
}
