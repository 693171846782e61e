package web_test

import (
	"cmp"
	"context"
	"flag"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/deployer-hpc/deployer/api"
	"github.com/deployer-hpc/deployer/client"
	"github.com/deployer-hpc/deployer/testenv/netns"
)

var screenshots = flag.String("screenshots", "", "a directory for a picture of each page")

func TestMain(m *testing.M) { netns.Main(m) }

type browser struct {
	t   *testing.T
	ctx context.Context
	url string
}

// relay does what `deployer web` does, and returns the server's address and a code.
func relay(t *testing.T, as *client.Client) (url, code string) {
	link, err := as.WebLink(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(as.WebRelay())
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL, link.Code
}

// open starts Chromium, logged in. Any exception in the page fails the test.
func open(t *testing.T, as *client.Client) browser {
	url, code := relay(t, as)
	// It goes without its sandbox by itself if it is root's.
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:], chromedp.WSURLReadTimeout(time.Minute))...)
	t.Cleanup(stop)
	ctx, _ = chromedp.NewContext(ctx)
	exceptions := chromedp.Events(ctx, runtime.ExceptionThrown)
	go func() {
		for thrown, err := range exceptions {
			if err == nil {
				t.Errorf("%+v", thrown.ExceptionDetails.Exception)
			}
		}
	}()
	b := browser{t, ctx, url}
	b.run(chromedp.EmulateViewport(1280, 720), chromedp.Navigate(api.WebURL(url, code)))
	b.sees("Nodes\n")
	return b
}

func (b browser) run(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, actions...); err != nil {
		b.t.Fatal(err)
	}
}

// until waits for a script to be true.
func (b browser) until(script string) {
	b.t.Helper()
	for start, done := time.Now(), false; !done; time.Sleep(50 * time.Millisecond) {
		if done, _ = chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+script+")")); !done && time.Since(start) > time.Minute {
			text, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
			b.t.Fatalf("never true: %s\n%.2000s", script, text)
		}
	}
}

func (b browser) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until("document.querySelector('main').innerText.includes(" + strconv.Quote(text) + ")")
	}
}

func (b browser) visit(page string, texts ...string) {
	b.t.Helper()
	b.run(chromedp.Evaluate[chromedp.Void]("location.hash = " + strconv.Quote("#/"+page)))
	b.sees(texts...)
}

func (b browser) shoot(name string) {
	if *screenshots == "" {
		return
	}
	png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	if err := cmp.Or(err, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644)); err != nil {
		b.t.Fatal(err)
	}
}
