// The parts of the page, by the names that a screen reader gives them.

export const composer = (page) => page.getByRole("textbox", { name: "Message", exact: true });
export const transcript = (page) => page.getByRole("region", { name: "Transcript" });
export const queue = (page) => page.getByRole("list", { name: "Queue" });
export const sidebar = (page) => page.getByRole("navigation", { name: "Main" });
export const inspector = (page) => page.getByRole("complementary", { name: "Inspector" });
export const details = (page) => page.getByRole("region", { name: "Details" });
export const button = (scope, name) => scope.getByRole("button", { name, exact: true });
export const link = (scope, name) => scope.getByRole("link", { name });

export const visit = (page, address) => page.evaluate((hash) => (location.hash = hash), `#/${address}`);

export const openTab = (page, name) => link(page.getByRole("navigation", { name: "Inspector tabs" }), name).click();

export async function send(page, text, key = "Enter") {
  await composer(page).fill(text);
  await composer(page).press(key);
}

export async function choose(page, action) {
  await button(page, "Conversation actions").click();
  await page.getByRole("menuitem", { name: action }).click();
}

export const fitsItsWidth = (scope) => scope.evaluate((element) => element.scrollWidth <= element.clientWidth);

/** A PNG of one red pixel. */
export const PIXEL = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==",
  "base64",
);
