package term

// table writes aligned columns under their headings. Columns that the window
// has no room for move to a second line of their row: nothing is ever cut off.
func (pg *page) table(headings []string, rows []line) {
	const indent, gutter = 2, 2
	head := make(line, len(headings))
	widths := make([]int, len(headings))
	for i, h := range headings {
		head[i] = span{h, faint}
		widths[i] = len(h)
		for _, row := range rows {
			widths[i] = max(widths[i], row[i].width())
		}
	}

	// starts holds the columns that begin a further line.
	starts := map[int]bool{}
	hang := indent + widths[0] + gutter
	for i, used := 1, hang; i < len(widths); i++ {
		if pg.width > 0 && used > hang && used+widths[i] > pg.width {
			starts[i], used = true, hang
		}
		used += widths[i] + gutter
	}

	for _, row := range append([]line{head}, rows...) {
		l, empty := line{pad(indent)}, true
		for i, cell := range row {
			if starts[i] {
				if !empty {
					pg.add(l...)
				}
				l, empty = line{pad(hang)}, true
			}
			l = append(l, cell, pad(widths[i]-cell.width()+gutter))
			empty = empty && cell.text == ""
		}
		if !empty {
			pg.add(l...)
		}
	}
}
