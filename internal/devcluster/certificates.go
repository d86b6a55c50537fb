package devcluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Certificates are the PEM files of a throwaway authority, and of a server and
// a client on loopback that it vouches for.
type Certificates struct {
	CAFile, ClientCertFile, ClientKeyFile string

	serverFile string // key and certificate
	roots      *x509.CertPool
	client     tls.Certificate
}

// NewCertificates writes a new set into dir.
func NewCertificates(dir string) (*Certificates, error) {
	ca, err := issue("devcluster authority", nil)
	if err != nil {
		return nil, err
	}
	server, err := issue("devcluster server", ca)
	if err != nil {
		return nil, err
	}
	client, err := issue("devcluster client", ca)
	if err != nil {
		return nil, err
	}
	certs := &Certificates{
		CAFile:         filepath.Join(dir, "ca.pem"),
		ClientCertFile: filepath.Join(dir, "client.pem"),
		ClientKeyFile:  filepath.Join(dir, "client.key"),
		serverFile:     filepath.Join(dir, "server.pem"),
		roots:          x509.NewCertPool(),
		client:         tls.Certificate{Certificate: [][]byte{client.cert.Raw}, PrivateKey: client.key},
	}
	certs.roots.AddCert(ca.cert)
	return certs, errors.Join(
		os.WriteFile(certs.CAFile, ca.certPEM, 0o600),
		os.WriteFile(certs.ClientCertFile, client.certPEM, 0o600),
		os.WriteFile(certs.ClientKeyFile, client.keyPEM, 0o600),
		os.WriteFile(certs.serverFile, slices.Concat(server.keyPEM, server.certPEM), 0o600),
	)
}

// ClientTLS returns new settings that trust the authority and present the
// client's certificate.
func (certs *Certificates) ClientTLS() *tls.Config {
	return &tls.Config{RootCAs: certs.roots, Certificates: []tls.Certificate{certs.client}}
}

type identity struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
}

// issue makes a certificate signed by ca, or a new authority if ca is nil.
func issue(name string, ca *identity) (*identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
	}
	if ca == nil {
		template.IsCA, template.KeyUsage = true, x509.KeyUsageCertSign
		ca = &identity{cert: template, key: key}
	} else {
		template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
		template.IPAddresses, template.DNSNames = []net.IP{net.ParseIP(loopback)}, []string{"localhost"}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.cert, key.Public(), ca.key)
	if err != nil {
		return nil, err
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return &identity{
		cert, key,
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
	}, nil
}
