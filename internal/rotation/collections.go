package rotation

import "slices"

func mapped[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

func filtered[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func indexed[T any](items []T, key func(T) string) map[string]T {
	index := make(map[string]T, len(items))
	for _, item := range items {
		index[key(item)] = item
	}
	return index
}

func setOf(lists ...[]string) map[string]bool {
	set := map[string]bool{}
	for _, item := range slices.Concat(lists...) {
		set[item] = true
	}
	return set
}

// distinct returns the strings in order, each once.
func distinct(items []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

// when returns text, or nothing unless a condition holds.
func when(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}
