package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// target is a figure and the most that it may be.
type target struct {
	measure     string
	got, atMost float64
	format      func(float64) string
}

func (t target) row() []string {
	verdict := "met"
	if t.got > t.atMost {
		verdict = "**missed**"
	}
	return []string{t.measure, t.format(t.got), t.format(t.atMost), verdict}
}

func printTargets(targets []target) {
	if len(targets) == 0 {
		return
	}
	rows := [][]string{{"Measure", "Measured", "At most", "Result"}}
	for _, t := range targets {
		rows = append(rows, t.row())
	}
	heading("Targets")
	printTable(rows)
}

func heading(text string) { fmt.Printf("\n### %s\n", text) }

// printTable prints Markdown. The first row is the header.
func printTable(rows [][]string) {
	fmt.Println()
	for i, row := range rows {
		fmt.Println("| " + strings.Join(row, " | ") + " |")
		if i == 0 {
			fmt.Println(strings.Repeat("|---", len(row)) + "|")
		}
	}
}

func seconds(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 10*time.Second:
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

func megabytes(bytes float64) string { return fmt.Sprintf("%.1f MB", bytes/1e6) }

func number(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

// ratio writes a small one as a fraction, where decimals would hide it.
func ratio(r float64) string {
	if r > 0 && r < 0.1 {
		return fmt.Sprintf("1/%.0f", 1/r)
	}
	return fmt.Sprintf("%.2f×", r)
}

func total(counts map[string]int) (sum int) {
	for _, n := range counts {
		sum += n
	}
	return sum
}

// itemised writes counts as "3 (2 plan, 1 apply)".
func itemised(counts map[string]int) string {
	if len(counts) == 0 {
		return "0"
	}
	names := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	for i, name := range names {
		names[i] = fmt.Sprintf("%d `%s`", counts[name], name)
	}
	return fmt.Sprintf("%d (%s)", total(counts), strings.Join(names, ", "))
}
