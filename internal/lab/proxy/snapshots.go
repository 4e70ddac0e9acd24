package proxy

// KeepPending shows a snapshot as pending, which in moto none ever is. Filters on state see it completed.
func (p *Proxy) KeepPending(snapshotID string) (complete func()) {
	return p.mark(p.pending, snapshotID)
}

func (p *Proxy) describeSnapshots(r request) response {
	resp := p.forward(r)
	if !resp.ok() {
		return resp
	}
	return resp.edited(func(root *node) {
		for _, item := range root.all("snapshotSet", "item") {
			if p.pending[item.get("snapshotId")] {
				item.set("pending", "status")
			}
		}
	})
}
