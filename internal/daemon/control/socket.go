package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"github.com/gofrs/flock"
)

// maxSocketPath fits sockaddr_un on Linux, macOS and the BSDs.
const maxSocketPath = 103

// ErrAlreadyRunning means that another daemon has the state_dir.
var ErrAlreadyRunning = errors.New("another rotatord daemon is running")

// Socket is a claim on a state_dir, and the listener that goes with it.
type Socket struct {
	net.Listener
	path string
	lock *flock.Flock
}

// Listen claims a state_dir. A socket that a dead daemon left there is replaced.
func Listen(stateDir string) (*Socket, error) {
	if err := os.MkdirAll(stateDir, 0o750); err != nil {
		return nil, fmt.Errorf("creating state_dir: %w", err)
	}
	lock := flock.New(filepath.Join(stateDir, "daemon.lock"))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("claiming %s: %w", stateDir, err)
	case !locked:
		return nil, fmt.Errorf("%w in %s; stop it, or give this one a state_dir of its own", ErrAlreadyRunning, stateDir)
	}
	path := SocketPath(stateDir)
	listener, err := bind(path)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("listening on %s: %w", path, err), lock.Unlock())
	}
	return &Socket{Listener: listener, path: path, lock: lock}, nil
}

// Release gives up the state_dir. Closing the listener alone keeps the claim.
func (s *Socket) Release() error {
	_ = s.Close() // The HTTP server has usually closed it.
	return errors.Join(os.Remove(s.path), s.lock.Unlock())
}

// bind makes the socket in a private folder and moves it into place, so that
// no umask can leave it open to others for a moment.
func bind(path string) (net.Listener, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() != fs.ModeSocket {
		return nil, errors.New("it exists and is not a socket; move it away")
	}
	private, err := os.MkdirTemp(filepath.Dir(path), ".bind")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(private) }() // An empty folder left behind harms nothing.

	draft := filepath.Join(private, socketName)
	address, forget, err := shorten(draft)
	if err != nil {
		return nil, err
	}
	defer forget()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: address})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	if err = os.Chmod(draft, 0o660); err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func connect(ctx context.Context, path string) (net.Conn, error) {
	// Looking first spares a long path its link when no daemon runs.
	if _, err := os.Stat(path); err != nil {
		return nil, err
	}
	address, forget, err := shorten(path)
	if err != nil {
		return nil, err
	}
	defer forget()
	return new(net.Dialer).DialContext(ctx, "unix", address)
}

// shorten returns a name for a socket that the kernel accepts, through a
// temporary link to its folder if need be.
func shorten(path string) (address string, forget func(), err error) {
	if len(path) <= maxSocketPath {
		return path, func() {}, nil
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return "", nil, err
	}
	// Not TMPDIR, which may be just as long.
	temp, err := os.MkdirTemp("/tmp", "rotatord")
	if err != nil {
		return "", nil, err
	}
	forget = func() { _ = os.RemoveAll(temp) } // It holds the link alone.
	link := filepath.Join(temp, "dir")
	if err := os.Symlink(dir, link); err != nil {
		forget()
		return "", nil, err
	}
	return filepath.Join(link, filepath.Base(path)), forget, nil
}

// peerName names the user at the other end of a connection.
func peerName(conn net.Conn) string {
	uid, err := peerUID(conn)
	if err != nil {
		return "an unknown user"
	}
	id := strconv.FormatUint(uint64(uid), 10)
	if u, err := user.LookupId(id); err == nil {
		return u.Username
	}
	return "uid " + id
}
