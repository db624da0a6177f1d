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


def cards(page):
    return page.locator(".trends strong")


def press(page, name):
    page.get_by_role("button", name=name).click()


def go_back_to(page, share):
    """Moves the slider to this share of the way from the earliest instant to the latest."""
    slider = page.get_by_role("slider", name="Time")
    slider.fill(str(round(share * int(slider.get_attribute("max")))))


def point_at_start_of(chart):
    chart.locator(".u-over").hover(position={"x": 1, "y": 20})
