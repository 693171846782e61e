package server

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/api/fault"
	"github.com/deployer-hpc/deployer/internal/identity"
	"github.com/deployer-hpc/deployer/internal/state"
)

func tokenView(t state.Token) api.Token {
	return api.Token{ID: t.ID, User: t.User, Created: t.Created, Expires: t.Expires}
}

func (s *Server) createToken(c *call, in *body[api.TokenRequest]) (api.Token, error) {
	user, err := c.scope(cmp.Or(in.Body.User, c.user.Name))
	switch {
	case err != nil:
		return api.Token{}, err
	case c.remote: // or a stolen one would outlive its revocation
		return api.Token{}, fault.Forbidden.Errorf("a token cannot make tokens; do this on the server's machine")
	case s.site().Remote.Address == "":
		return api.Token{}, fault.Conflict.Errorf("the server takes no calls from other machines; add a remote block to the site file")
	}
	if err := identity.CheckName(user); err != nil {
		return api.Token{}, err
	}
	secret := rand.Text()
	t := state.Token{User: user, Hash: hashSecret(secret), Created: time.Now()}
	if length := in.Body.Length; length != nil {
		t.Expires = t.Created.Add(length.Duration())
	}
	if err := s.db.AddToken(&t); err != nil {
		return api.Token{}, err
	}
	c.note("", fmt.Sprintf("token %d for %s", t.ID, user))
	view := tokenView(t)
	view.Login = fmt.Sprintf("%s.%s@%s", secret, s.pin, s.site().Remote.Address)
	return view, nil
}

func (s *Server) listTokens(c *call, _ *struct{}) ([]api.Token, error) {
	user, _ := c.scope("")
	tokens, err := s.db.Tokens(user)
	return convert(tokens, tokenView), err
}

func (s *Server) revokeToken(c *call, in *ByID) (api.Token, error) {
	tokens, err := s.listTokens(c, nil)
	if err != nil {
		return api.Token{}, err
	}
	i := slices.IndexFunc(tokens, func(t api.Token) bool { return t.ID == in.ID })
	if i < 0 {
		return api.Token{}, fault.NotFound.Errorf("you have no token %d; `deployer token list` shows them", in.ID)
	}
	c.note("", fmt.Sprintf("token %d of %s", in.ID, tokens[i].User))
	return tokens[i], s.db.DeleteToken(in.ID)
}
