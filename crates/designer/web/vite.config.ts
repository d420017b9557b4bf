import { defineConfig } from "vite";

export default defineConfig({
  build: {
    // The page's content security policy allows no `data:` fonts.
    assetsInlineLimit: 0,
    // Served from loopback, where size costs little. Any Lucide icon may be named, so all are bundled.
    chunkSizeWarningLimit: 2000,
    reportCompressedSize: false,
    license: { fileName: "licenses.txt" },
    target: "es2023",
    cssTarget: ["chrome123", "firefox120", "safari17.5"],
  },
});
