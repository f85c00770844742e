package people

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Pace holds each of many callers to a rate. It counts in this process alone.
type Pace struct {
	mu      sync.Mutex
	buckets map[string]*rate.Limiter
	tidyAt  int
}

// Wait counts one more act of a caller who may do n in a period. If that is too many, it is not counted, and Wait says for how long.
func (p *Pace) Wait(caller string, n int, period time.Duration) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.buckets == nil {
		p.buckets = map[string]*rate.Limiter{}
	} else if len(p.buckets) > p.tidyAt {
		maps.DeleteFunc(p.buckets, func(_ string, b *rate.Limiter) bool { return b.Tokens() >= float64(b.Burst()) })
		p.tidyAt = 2*len(p.buckets) + 100
	}
	if b := p.buckets[caller]; b == nil || b.Burst() != n {
		p.buckets[caller] = rate.NewLimiter(rate.Every(period/time.Duration(n)), n)
	}
	if b := p.buckets[caller]; !b.Allow() {
		return time.Duration((1-b.Tokens())/float64(b.Limit())+1) * time.Second
	}
	return 0
}

// Forget starts a caller afresh.
func (p *Pace) Forget(caller string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.buckets, caller)
}
