package sdktuning

// room is what Temporal's deepest calls take. With the frames below it, the stack becomes 128 KiB.
const room = 80 << 10

// GrowStack makes the stack large enough for Temporal's code, while it is still
// shallow. Go would otherwise double it several times on the way down, and each
// time adjust every frame, which takes a tenth of a step's time.
func GrowStack() { reserve(-1) }

// reserve has a large frame, and does not touch it.
//
//go:noinline
func reserve(index int) byte {
	if index < 0 {
		return 0
	}
	var frame [room]byte
	frame[index%room] = 1
	return frame[index/2%room]
}
