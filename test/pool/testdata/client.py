"""Fetches the URLs in its arguments, by the proxy in its environment, until its input ends. Prints a line for each."""
import ssl
import sys
import threading
import urllib.request

done = threading.Event()
threading.Thread(target=lambda: (sys.stdin.read(), done.set()), daemon=True).start()
trust = ssl.create_default_context(cafile=sys.argv[1])
trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
while not done.wait(0.05):
    for url in sys.argv[2:]:
        try:
            with urllib.request.urlopen(url, context=trust, timeout=60) as response:
                print(response.read().decode(), flush=True)
        except Exception as failure:
            print(url, repr(failure), flush=True)
