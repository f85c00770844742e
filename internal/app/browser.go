package app

func (a *App) openBrowser() {}
