// Package slice has the few operations that the standard slices package lacks.
// None changes its argument.
package slice

import (
	"slices"
	"sync"
)

// Map returns what f makes of each item.
func Map[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

// MapAtOnce is Map with all the calls side by side.
func MapAtOnce[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	var calls sync.WaitGroup
	for i, item := range items {
		calls.Go(func() { out[i] = f(item) })
	}
	calls.Wait()
	return out
}

// Filter returns the items that keep accepts.
func Filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// All reports whether every item satisfies holds.
func All[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

// Index returns the items by key. Of two with one key, the later wins.
func Index[T any](items []T, key func(T) string) map[string]T {
	index := make(map[string]T, len(items))
	for _, item := range items {
		index[key(item)] = item
	}
	return index
}

// Set returns the strings of all the lists.
func Set(lists ...[]string) map[string]bool {
	set := map[string]bool{}
	for _, item := range slices.Concat(lists...) {
		set[item] = true
	}
	return set
}

// Distinct returns the strings in order, each once.
func Distinct(items []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}
