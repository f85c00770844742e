package channel

import "sync"

// Recent is a map of what is only nice to remember. It keeps the last thousand entries at least, and twice that at most.
type Recent[K comparable, V any] struct {
	mu         sync.Mutex
	young, old map[K]V
}

// Get returns the zero value for what is forgotten.
func (r *Recent[K, V]) Get(key K) V {
	r.mu.Lock()
	defer r.mu.Unlock()
	if value, ok := r.young[key]; ok {
		return value
	}
	return r.old[key]
}

// Set remembers a value.
func (r *Recent[K, V]) Set(key K, value V) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.young == nil || len(r.young) >= 1000 {
		r.young, r.old = map[K]V{}, r.young
	}
	r.young[key] = value
}
