// swift-tools-version:5.5
import PackageDescription

let package = Package(
  name: "nntc",
  platforms: [.iOS(.v15)],
  products: [.library(name: "nntc", targets: ["nntc"])],
  targets: [.binaryTarget(name: "nntc", path: "nntc.xcframework")]
)
