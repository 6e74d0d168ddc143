<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android" package="nntc.android">
  <uses-sdk android:minSdkVersion="28" android:targetSdkVersion="35" />
</manifest>
