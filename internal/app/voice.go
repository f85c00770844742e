package app

func (a *App) openVoice() {}
