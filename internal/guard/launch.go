package guard

// Launch is what RunInstances is told besides what an Object holds.
type Launch struct{}
