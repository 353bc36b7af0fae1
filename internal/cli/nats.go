package cli

import (
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/nats-io/nats.go"
)

// NATSFlags say how to authenticate to NATS. A user and password, or a token, may also stand in the URL.
type NATSFlags struct {
	Prefix   string `default:"unloop" help:"First token of every subject."`
	User     string `name:"nats-user" group:"NATS credentials and TLS" help:"User name."`
	Password string `name:"nats-password" group:"NATS credentials and TLS" help:"Password."`
	Token    string `name:"nats-token" group:"NATS credentials and TLS" help:"Token."`
	Creds    string `name:"nats-creds" group:"NATS credentials and TLS" placeholder:"FILE" help:"Credentials file."`
	NKey     string `name:"nats-nkey" group:"NATS credentials and TLS" placeholder:"FILE" help:"File with an NKey seed."`
	CA       string `name:"nats-ca" group:"NATS credentials and TLS" placeholder:"FILE" help:"Certificate authority to trust."`
	Cert     string `name:"nats-cert" group:"NATS credentials and TLS" placeholder:"FILE" help:"Client certificate."`
	Key      string `name:"nats-key" group:"NATS credentials and TLS" placeholder:"FILE" help:"Key of the client certificate."`
}

// Connect opens a connection that reconnects for ever.
func (f NATSFlags) Connect(servers string, extra ...nats.Option) (*nats.Conn, error) {
	options := []nats.Option{nats.MaxReconnects(-1), nats.ReconnectWait(250 * time.Millisecond)}
	if f.User != "" {
		options = append(options, nats.UserInfo(f.User, f.Password))
	}
	if f.Token != "" {
		options = append(options, nats.Token(f.Token))
	}
	if f.Creds != "" {
		options = append(options, nats.UserCredentials(f.Creds))
	}
	if f.NKey != "" {
		option, err := nats.NkeyOptionFromSeed(f.NKey)
		if err != nil {
			return nil, fmt.Errorf("--nats-nkey: %w", err)
		}
		options = append(options, option)
	}
	if f.CA != "" {
		options = append(options, nats.RootCAs(f.CA))
	}
	if f.Cert != "" || f.Key != "" {
		options = append(options, nats.ClientCert(f.Cert, f.Key))
	}
	conn, err := nats.Connect(servers, append(options, extra...)...)
	if _, unreadable := errors.AsType[*url.Error](err); unreadable {
		// The parser's error quotes the URL, password and all.
		return nil, errors.New("--nats is not a URL such as nats://host:4222; percent-encode a password in it, or give --nats-password")
	} else if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w; check --nats and the credentials, and that the server is running", err)
	}
	return conn, nil
}
