package proxy

// KeepPending shows a snapshot as pending, which in moto none ever is. Filters on state see it completed.
func (p *Proxy) KeepPending(snapshotID string) (complete func()) {
	set := func(pending bool) {
		p.cloud.Lock()
		defer p.cloud.Unlock()
		p.pending[snapshotID] = pending
	}
	set(true)
	return func() { set(false) }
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
