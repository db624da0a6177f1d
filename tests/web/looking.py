"""What a person sees and does on the dashboard."""

from playwright.sync_api import expect

BRIGHT_PIXELS = """() => {
  const canvas = document.querySelector(".stage canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const bright = [];
  for (let at = 0; at < data.length; at += 4) {
    const pixel = at / 4;
    if (Math.max(...data.subarray(at, at + 3)) > 200) {
      bright.push([pixel % canvas.width, Math.floor(pixel / canvas.width)]);
    }
  }
  return bright;
}"""


def drawn_pixels(page, site):
    expect(page.locator(".caption")).to_be_visible()
    return site.wait(lambda: page.evaluate(BRIGHT_PIXELS), 30)


def search(page, text):
    page.get_by_role("combobox", name="Find").fill(text)
    page.keyboard.press("Enter")


def figure(page, title):
    return page.locator(".trend", has=page.get_by_role("heading", name=title)).locator("strong")
