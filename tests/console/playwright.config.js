import { defineConfig } from "@playwright/test";

export default defineConfig({
  projects: [
    { name: "test", testMatch: "*.test.js" },
    { name: "screenshot", testMatch: "screenshot.js" },
  ],
  outputDir: "../../target/console",
  reporter: "list",
  forbidOnly: true,
  workers: 1,
  // These only end a test that hangs. Nothing is timed.
  timeout: 180_000,
  expect: { timeout: 45_000 },
  use: {
    actionTimeout: 45_000,
    screenshot: "only-on-failure",
    launchOptions: {
      executablePath: process.env.CHROMIUM,
      args: ["--disable-gpu", "--disable-quic"],
    },
  },
});
