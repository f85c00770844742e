package channel

const MaxPairings = maxPairings
